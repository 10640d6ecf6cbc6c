"""Self-contained HTML pages: the fleet report, and an evaluation with its plots."""
