"""HDBSCAN."""

SELECTIONS = ("eom", "leaf")
NOISE_RULES = ("keep", "nearest")
