"""Survival models, and the scores of their forecasts, with censoring and delayed entry."""
