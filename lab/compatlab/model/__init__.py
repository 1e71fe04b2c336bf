"""The frozen records that the stages share, and the spelling of cell ids and versions."""
