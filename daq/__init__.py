"""Records engines and motors on a test bench."""

__version__ = "0.1.0"
