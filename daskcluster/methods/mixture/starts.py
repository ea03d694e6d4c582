"""Start from k-means or Genie, and converge on growing samples, to save passes over all rows."""

from typing import Any, NamedTuple

import numpy as np

from daskcluster.compute.block import Block
from daskcluster.compute.cpu.reference_frame import ReferenceFrame
from daskcluster.compute.draws import Purpose, generator
from daskcluster.compute.hierarchy import cut_labels, linkage_matrix
from daskcluster.compute.neighbours.spanning import spanning_edges
from daskcluster.compute.neighbours.tree import Tree
from daskcluster.compute.ties import first_least
from daskcluster.methods.agglomerative.genie import genie_edges
from daskcluster.methods.kmeans.sampling import Sample
from daskcluster.methods.kmeans.stages import search
from daskcluster.methods.mixture.em import Form, Mixture, converge

_SAMPLE_VALUES = 2**24
FEW_FEATURES = 32  # among more, the likeliest of several starts is the one that has collapsed most
_LINKED_ROWS = 4096
_UNLIKE_UNITS = 3.0  # a ratio of spreads


class Recipe(NamedTuple):
    """See `GaussianMixture`; and what the rows as a whole are like."""

    covariance_type: str
    reg_covar: Any
    max_iter: int
    tol: float
    variances: np.ndarray  # 0 for a constant feature
    steps: np.ndarray  # between the values of a feature that is rounded, or else 0

    def form(self, within: np.ndarray) -> Form:
        """within : the variances inside the first clusters"""
        if self.reg_covar != "auto":
            added = np.full(len(within), float(self.reg_covar))
            return Form(self.covariance_type, added, 0 * added)
        # Groups that lie far apart must not be blurred by their distance.
        within = np.where(within > 0, within, np.inf)
        added = np.minimum(1e-6 * self.variances, 1e-5 * within)
        added[added == 0] = min(added[added > 0], default=1e-6)
        # No component is narrower than rounding, or it would collapse onto one value.
        return Form(self.covariance_type, added, self.steps**2 / 12)


def stage_sizes(n_components: int, n_rows: int, n_features: int) -> list[int]:
    """They depend on the data's shape alone."""
    most = max(_SAMPLE_VALUES // n_features, 16 * n_components)
    size = min(max(8192, n_components * max(128, 32 * n_features)), most)
    if n_rows <= 2 * size:
        return [n_rows]
    return [size * 4**i for i in range(3) if i == 0 or size * 4**i <= min(n_rows // 4, most)]


def around(
    block: Block, labels: np.ndarray, means: np.ndarray, recipe: Recipe
) -> tuple[Mixture, Form]:
    """Give each mean the share and the spread of the rows that have its label."""
    weights = block.full_weights()
    masses = np.bincount(labels, weights, len(means))
    gaps = (block.rows - means[labels]) * np.sqrt(weights / masses.clip(1e-300)[labels])[:, None]
    groups = [gaps[labels == label] for label in range(len(means))]
    variances = np.array([(own**2).sum(axis=0) for own in groups])
    shares = masses / masses.sum()
    is_real = variances > 1e-26 * means**2  # and not the rounding of a mean
    form = recipe.form(shares @ (variances * is_real))
    is_diagonal = recipe.covariance_type in ("diag", "spherical")
    covariances = variances if is_diagonal else np.array([own.T @ own for own in groups])
    return Mixture(shares, means, form.impose(shares, covariances)), form


def _from_kmeans(
    block: Block, scales: Any, k: int, recipe: Recipe, rng: np.random.Generator
) -> tuple[Mixture, Form]:
    scaled = Block(block.rows / scales, block.weights)
    frame = ReferenceFrame.around(scaled.rows)
    centers = search(scaled, scaled, frame, k, 100, 1e-4, rng).centers
    return around(block, scaled.nearest(centers, frame), centers * scales, recipe)


def _from_genie(block: Block, scales: Any, k: int, recipe: Recipe) -> tuple[Mixture, Form]:
    """This start follows long, thin groups, which k-means cuts across."""
    step = -(-len(block.rows) // _LINKED_ROWS)
    some = Block(block.rows[::step], block.full_weights()[::step])
    tree = Tree.of(some.rows / scales)
    labels = cut_labels(linkage_matrix(genie_edges(spanning_edges(tree), 0.3), tree.numbers), k)
    weights = some.full_weights()
    means = [np.average(some.rows[labels == c], 0, weights[labels == c]) for c in range(k)]
    return around(some, labels, np.array(means), recipe)


def start_on_samples(
    sample: Sample, sizes: list[int], recipe: Recipe, seed: int, k: int, restart: int
) -> tuple[Mixture, Form, float]:
    """Return the mixture, its form, and its mean log likelihood on the last sample."""
    rng = generator(seed, Purpose.RESTART, k, restart)
    block = sample.take(sizes[0])
    spreads = np.sqrt(np.where(recipe.variances > 0, recipe.variances, recipe.variances.max() or 1))
    # A mixture does not depend on the units, but k-means does.
    is_narrow = len(spreads) <= FEW_FEATURES
    is_unlike = is_narrow and spreads.max() > _UNLIKE_UNITS * spreads.min()
    ways = [np.ones(len(spreads)), *[spreads] * bool(is_unlike)]
    starts = [_from_kmeans(block, scales, k, recipe, rng) for scales in ways]
    form = starts[-1][1]
    enough = 2 * (len(spreads) + 1)  # rows for a covariance that is no accident
    can_link = is_narrow and k > 1 and min(len(block.rows), _LINKED_ROWS) >= 4 * k * enough
    if can_link and restart == 0:
        starts.append(_from_genie(block, ways[-1], k, recipe))
    # Steps are cheap here, so go past the tolerance of the passes over all rows.
    limits = recipe.max_iter, recipe.tol / 4
    tried = [converge(block, mixture, form, *limits) for mixture, _ in starts]
    # A collapsed component can make any fit the likeliest.
    sound = [each for each in tried if each[0].weights.min() * sample.n_rows >= enough] or tried
    mixture, level = sound[first_least([-level for _, level in sound])]
    for size in sizes[1:]:
        mixture, level = converge(sample.take(size), mixture, form, *limits)
    return mixture, form, level
