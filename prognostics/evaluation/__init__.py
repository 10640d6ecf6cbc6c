"""How well models do on units that they never saw."""
