"""The control box on a pseudo-terminal, with wire time and faults."""
