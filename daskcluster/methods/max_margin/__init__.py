"""Max-margin clustering: IKMMC and its baselines."""

KERNEL_REPAIRS = ("ikmmc", "clip", "flip", "shift")
SOLVERS = ("fast", "sip")
INITS = ("search", "kernel-kmeans", "random")
