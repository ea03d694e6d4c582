"""Max-margin clustering: IKMMC and its baselines."""
