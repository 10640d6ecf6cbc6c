"""From lives to a trained predictor, and from a predictor to an answer for each unit."""
