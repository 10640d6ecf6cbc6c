"""The daemon: its processes, its control socket and its client."""
