"""Errors of estimates, and how sure a figure over a few units is."""
