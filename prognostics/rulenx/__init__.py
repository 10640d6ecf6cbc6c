"""RULEN-X: health index, then XGBoost, then NARX."""
