"""Stored runs to one history per life, corrected for the operating condition."""
