"""Generated rows for the density methods, the linkages and the mixtures."""

import numpy as np


def varied(n_rows, n_features, seed=0):
    """30 round groups of widths from 0.3 to 3 in a cube of side 100, and a tenth of noise."""
    rng = np.random.default_rng(seed)
    centers = rng.uniform(0, 100, (30, n_features))
    widths = np.exp(rng.uniform(np.log(0.3), np.log(3), 30))
    groups = rng.integers(30, size=n_rows)
    rows = centers[groups] + widths[groups, None] * rng.normal(size=(n_rows, n_features))
    is_noise = rng.random(n_rows) < 0.1
    rows[is_noise] = rng.uniform(0, 100, (is_noise.sum(), n_features))
    return rows


def mixed(n_rows, n_features, spread=1.0, seed=0):
    """32 rotated groups of unequal sizes with axes from 0.5 to 2, which overlap by default."""
    rng = np.random.default_rng(seed)
    groups = rng.choice(32, n_rows, p=rng.dirichlet(np.full(32, 5)))
    rows = rng.normal(size=(n_rows, n_features))
    for group in range(32):
        axes = np.exp(rng.uniform(np.log(0.5), np.log(2), n_features))
        rotation = np.linalg.qr(rng.normal(size=(n_features, n_features)))[0]
        center = spread * rng.normal(size=n_features)
        rows[groups == group] = rows[groups == group] * axes @ rotation + center
    return rows
