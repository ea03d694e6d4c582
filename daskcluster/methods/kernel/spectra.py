"""What the eigenvalues of a kernel matrix are taken from, and what they say of its noise."""

import numpy as np


def double_centred(matrix: np.ndarray) -> np.ndarray:
    centred = matrix - matrix.mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    return centred


def noise_edge(values: np.ndarray) -> float:
    """Estimate how far noise reaches into a spectrum, from its negative eigenvalues."""
    negative = -values[values < -1e-12 * np.abs(values).max()]
    return float(min(negative.max(), 2.5 * np.median(negative))) if len(negative) else 0.0
