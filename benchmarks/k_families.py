"""Seeded data sets whose number of groups is known. Defaults were tuned on the first half only."""

from typing import Any, NamedTuple

import numpy as np


def gaussian(rng, shape):
    return rng.normal(size=shape)


def box(rng, shape):
    return rng.uniform(-(3**0.5), 3**0.5, shape)


def directions(rng, shape):
    rows = rng.normal(size=shape)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def shell(rng, shape):
    return directions(rng, shape) * shape[1] ** 0.5 + 0.1 * rng.normal(size=shape)


def hollow_box(rng, shape):
    rows = rng.uniform(-1, 1, shape)
    return 1.2 * rows / np.abs(rows).max(axis=1, keepdims=True) + 0.1 * rng.normal(size=shape)


def lognormal(rng, shape):
    return (rng.lognormal(0, 0.6, shape) - 1.2) / 0.79


def exponential(rng, shape):
    return rng.exponential(size=shape) - 1


def laplace(rng, shape):
    return rng.laplace(size=shape) / 2**0.5


def student(rng, shape):
    return rng.normal(size=shape) / np.sqrt(rng.chisquare(4, (shape[0], 1)) / 2)


class Family(NamedTuple):
    """A pair is a range to draw from; the ratios are the largest between two groups or axes."""

    shape: Any = gaussian
    n_features: tuple = (2, 10)
    n_rows: tuple = (300, 5000)
    n_groups: tuple = (2, 12)
    gap: tuple = (4.5, 8)  # between a group and the next, in their deviations along that line
    size_ratio: float = 1
    spread_ratio: float = 1
    length_ratio: float = 1
    noise_share: float = 0
    rounded: bool = False
    closest: float = 1  # as a share of the gap, for one pair of groups

    def draw(self, seed):
        """Return rows and their groups, with -1 for noise."""
        rng = np.random.default_rng([seed, *repr(self[1:10]).encode(), len(self.shape.__name__)])
        ranges = np.log([self.n_features, self.n_rows, self.n_groups]).T
        n_features, n_rows, k = np.exp(rng.uniform(*ranges)).round().astype(int)
        shares = self.size_ratio ** rng.permutation(np.linspace(0, 1, k))
        sizes = np.maximum(n_rows * shares / shares.sum(), 15).astype(int)
        spreads = self.spread_ratio ** rng.permutation(np.linspace(0, 1, k))
        maps = [spread * self._stretch(rng, n_features) for spread in spreads]
        centers = _place(rng, maps, rng.uniform(*self.gap), self.closest)
        parts = zip(sizes, maps, centers, strict=True)
        rows = np.concatenate([self.shape(rng, (n, n_features)) @ m + c for n, m, c in parts])
        size = int(self.noise_share * len(rows)), n_features
        rows = np.append(rows, rng.uniform(rows.min(axis=0), rows.max(axis=0), size), axis=0)
        groups = np.repeat([*range(k), -1], [*sizes, size[0]])
        return rows.round() if self.rounded else rows, groups

    def _stretch(self, rng, n_features):
        rotation = np.linalg.qr(rng.normal(size=(n_features, n_features)))[0]
        rotation[0] *= rng.uniform(self.length_ratio**0.5, self.length_ratio)
        return rotation


def _place(rng, maps, gap, closest):
    """Put each group next to an earlier one, and at least `gap` deviations from all of them."""

    def room(first, second, towards):
        axis = towards / np.linalg.norm(towards)
        return gap * (np.linalg.norm(maps[first] @ axis) + np.linalg.norm(maps[second] @ axis)) / 2

    centers = [np.zeros(len(maps[0]))]
    while (new := len(centers)) < len(maps):
        beside, axis = rng.integers(new), directions(rng, (1, len(maps[0])))[0]
        center = centers[beside] + axis * room(new, beside, axis) * rng.uniform(1, 1.6)
        gaps = [center - other for other in centers]
        if all(np.linalg.norm(apart) >= room(new, i, apart) for i, apart in enumerate(gaps)):
            centers.append(center)
    centers[-1] += (1 - closest) * (centers[beside] - centers[-1])
    return centers


TUNED = {
    "round": Family(),
    "close": Family(gap=(3.3, 4.5), n_rows=(500, 20_000), n_features=(1, 5)),
    "one column": Family(n_features=(1, 1), n_groups=(2, 8), n_rows=(100, 3000)),
    "few rows": Family(n_rows=(60, 200), n_groups=(2, 6), n_features=(2, 20)),
    "many features": Family(n_features=(30, 300), gap=(5, 20)),
    "sizes 10 to 1": Family(size_ratio=10, gap=(5, 10)),
    "sizes 50 to 1, wide": Family(
        size_ratio=50, n_features=(5, 60), gap=(8, 16), n_rows=(1500, 9000)
    ),
    "spreads 6 to 1": Family(spread_ratio=6, n_features=(2, 4)),
    "long": Family(length_ratio=5, n_features=(2, 4), gap=(5, 10)),
    "rings": Family(shell, n_features=(2, 2), gap=(3.5, 7)),
    "lognormal": Family(lognormal, gap=(5, 9)),
    "laplace, in noise": Family(laplace, n_features=(2, 4), noise_share=0.05, gap=(5, 9)),
    "one close pair": Family(n_groups=(3, 12), gap=(5, 7), closest=0.37),
    "one column, unequal": Family(n_features=(1, 1), n_groups=(2, 5), size_ratio=3, spread_ratio=2),
    "few, long": Family(n_groups=(2, 4), length_ratio=4, size_ratio=3, gap=(6, 10)),
    "many groups": Family(n_groups=(13, 30), n_rows=(1000, 9000), n_features=(2, 5)),
}
HELD_OUT = {
    "boxes": Family(box, n_features=(1, 8), gap=(4, 7)),
    "close, wide": Family(gap=(4, 5), n_features=(8, 100), n_rows=(1000, 10_000)),
    "whole numbers": Family(rounded=True, n_features=(1, 6), gap=(5, 9)),
    "few rows, unequal": Family(n_rows=(60, 150), n_groups=(2, 5), size_ratio=2, spread_ratio=2),
    "300 features": Family(n_features=(300, 300), n_rows=(200, 2000), gap=(8, 25), size_ratio=3),
    "sizes 50 to 1": Family(size_ratio=50, n_features=(1, 4), gap=(8, 16), n_rows=(1500, 20_000)),
    "spreads 6 to 1, wide": Family(spread_ratio=6, n_features=(5, 50), gap=(5, 10)),
    "long, wide": Family(length_ratio=6, n_features=(5, 30), gap=(6, 12)),
    "hollow boxes": Family(hollow_box, n_features=(2, 5), gap=(3.5, 7)),
    "exponential": Family(exponential, n_features=(1, 20), gap=(5, 9)),
    "heavy tails": Family(student, gap=(6, 10)),
    "all unequal": Family(size_ratio=5, spread_ratio=3, length_ratio=3, gap=(5, 10)),
    "one close pair, wide": Family(n_features=(10, 50), n_groups=(3, 12), gap=(6, 8), closest=0.35),
    "few, long boxes": Family(
        box, n_groups=(2, 4), n_features=(2, 3), length_ratio=3, size_ratio=2
    ),
    "skewed, in noise": Family(lognormal, n_features=(2, 5), noise_share=0.03, gap=(6, 9)),
    "many rows": Family(n_rows=(100_000, 1_000_000), n_features=(2, 16), size_ratio=4),
}

# Single clouds, as functions of a generator and a shape.
CLOUDS = {
    "Gaussian": gaussian,
    "uniform": box,
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "exponential": exponential,
    "heavy-tailed": lambda rng, shape: rng.standard_t(rng.choice([1, 2, 3]), shape),
    "ratings": lambda rng, shape: rng.binomial(4, 0.6, shape) + 1.0,
    "directions": lambda rng, shape: directions(rng, (shape[0], shape[1] + 1)),  # for cosine
}


def one_cloud(name, seed):
    """Return 60 to 50,000 rows of 1 to 300 features, in unequal units for odd seeds."""
    rng = np.random.default_rng([seed, *name.encode()])
    n_rows, n_features = np.exp(rng.uniform(0, np.log([833, 300]))) * [60, 1]
    if rng.random() < 0.5:  # few features are the harder case, and the commoner
        n_features = rng.integers(1, 5)
    rows = CLOUDS[name](rng, (int(n_rows), int(min(n_features, 10**6 / n_rows))))
    return rows * np.linspace(1, 3, rows.shape[1]) if seed % 2 and name != "directions" else rows
