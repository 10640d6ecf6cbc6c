"""Intervals and mission probabilities around any model, calibrated by unit."""
