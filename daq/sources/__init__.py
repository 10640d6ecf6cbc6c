"""Everything that the daemon reads values from or sends commands to."""
