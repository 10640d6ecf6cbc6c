"""Whole simulated lives: what each unit is asked to do, how it wears, and what is recorded."""
