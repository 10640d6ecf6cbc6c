"""The engine paper's network, its ablations and its baselines. Only training needs torch."""
