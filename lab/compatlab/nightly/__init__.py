"""The nightly run: its jobs, the history branch and the published site. See docs/nightly.md."""
