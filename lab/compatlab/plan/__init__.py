"""Turns profiles and cases into cells. Indexes and tools are asked through an `axes.Catalog`."""
