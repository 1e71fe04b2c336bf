"""The frozen records that the stages share, and the small languages of ids and selectors."""
