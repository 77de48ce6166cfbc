"""Self-contained HTML pages about a run, or about new videos."""
