"""The bench file: what is connected, what is recorded and what stops the unit."""
