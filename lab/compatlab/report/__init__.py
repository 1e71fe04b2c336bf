"""The static dashboard and the exports. See docs/dashboard.md."""
