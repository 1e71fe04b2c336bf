"""Turns profiles and cases into cells. Pure: the outside world comes in as a `Catalog`."""
