"""Speed targets and long runs. Each module runs as `python -m tools.benchmarks.NAME`."""
