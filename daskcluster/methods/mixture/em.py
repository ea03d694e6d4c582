"""A mixture's parameters, and the step of EM that improves them."""

from functools import reduce
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri

from daskcluster.compute.block import Block, add
from daskcluster.compute.simd.jit import frozen
from daskcluster.compute.slices import in_slices
from daskcluster.compute.stored_types import stored_as
from daskcluster.errors import InputError
from daskcluster.methods.mixture.kernels import Gaussians, moments

_EMPTY = 1e-12  # a share of the weight
_ROUNDING = 1e-12  # a share of a variance, which keeps a matrix definite beside a far stray


@stored_as("Mixture")
class Mixture(NamedTuple):
    weights: np.ndarray  # (k,)
    means: np.ndarray  # (k, d)
    covariances: np.ndarray  # (k, d, d); or (k, d), if they are diagonal

    def take(self, order: np.ndarray) -> Mixture:
        return Mixture(*(field[order] for field in self))

    def gaussians(self) -> Gaussians:
        d = self.means.shape[1]
        try:
            if self.covariances.ndim == 3:
                roots = np.linalg.cholesky(self.covariances)
                whiteners = np.array([dtrtri(root, lower=True)[0] for root in roots])
                scales = whiteners.diagonal(axis1=1, axis2=2)
            else:
                with np.errstate(divide="raise", invalid="raise"):
                    scales = self.covariances**-0.5
                whiteners = scales[:, None]
        except np.linalg.LinAlgError, FloatingPointError:
            raise InputError(
                "A component has collapsed onto too few distinct rows to have a covariance. Leave "
                'reg_covar at "auto" or raise it, or ask for fewer components.'
            ) from None
        with np.errstate(divide="ignore"):
            offsets = np.log(self.weights) + np.log(scales).sum(axis=1) - d / 2 * np.log(2 * np.pi)
        return Gaussians(*map(frozen, (self.means, whiteners, offsets)))


@stored_as("Form")
class Form(NamedTuple):
    """What the covariances may be."""

    kind: str
    added: np.ndarray  # (d,) to the variances
    least: np.ndarray  # (d,) the variances' floor

    def impose(self, weights: np.ndarray, covariances: np.ndarray) -> np.ndarray:
        if self.kind == "tied":
            covariances = np.tile(np.tensordot(weights, covariances, 1), (len(weights), 1, 1))
        variances = np.einsum("kii->ki", covariances) if covariances.ndim == 3 else covariances
        variances[:] = np.maximum(variances * (1 + _ROUNDING) + self.added, self.least)
        if self.kind == "spherical":
            variances[:] = variances.mean(axis=1, keepdims=True)
        return covariances


def block_moments(block: Block, mixtures: list[Gaussians]) -> list[tuple[float, np.ndarray]]:
    return [moments(block.rows, block.weights, gaussians) for gaussians in mixtures]


def maximise(mixture: Mixture, products: np.ndarray, form: Form) -> Mixture:
    """Take products about the old means, in which a large offset cannot cancel."""
    masses = products[:, -1, -1]
    weights = masses / masses.sum()
    products = products / np.maximum(masses, 1e-300)[:, None, None]
    shifts = products[:, -1, :-1]
    if mixture.covariances.ndim == 2:
        covariances = np.maximum(products[:, 0, :-1] - shifts**2, 0)
    else:
        lower = products[:, :-1, :-1]
        covariances = lower + np.tril(lower, -1).mT - shifts[:, :, None] * shifts[:, None]
        np.einsum("kii->ki", covariances)[:] += _ROUNDING * shifts**2
    return _refilled(Mixture(weights, mixture.means + shifts, form.impose(weights, covariances)))


def _refilled(mixture: Mixture) -> Mixture:
    """Give each empty component half of the heaviest one."""
    weights, means, covariances = mixture
    for empty in np.flatnonzero(weights < _EMPTY):
        heaviest = weights.argmax()
        own = covariances[heaviest]
        variances = own.diagonal() if own.ndim == 2 else own
        nudge = (np.arange(len(variances)) == variances.argmax()) * variances**0.5 / 2
        weights[[empty, heaviest]] = (weights[empty] + weights[heaviest]) / 2
        means[[empty, heaviest]] = means[heaviest] + [nudge, -nudge]
        covariances[empty] = own
    return mixture


def _shared_moments(block: Block, gaussians: Gaussians) -> tuple[float, np.ndarray]:
    """The parts are the same for any number of threads, and so is their sum."""
    work = len(block.rows) * gaussians.whiteners.size
    n_parts = min(len(block.rows) // 2048 + 1, 2**24 // gaussians.whiteners.nbytes + 1, 16)
    rows, weights = (np.array_split(a, n_parts) for a in (block.rows, block.full_weights()))
    found: list[Any] = [None] * n_parts

    def fill(span: slice) -> None:
        found[span] = list(map(moments, rows[span], weights[span], repeat(gaussians), strict=False))

    in_slices(fill, n_parts, work)
    return reduce(add, found)


def converge(
    block: Block, mixture: Mixture, form: Form, max_iter: int, tol: float
) -> tuple[Mixture, float]:
    """Iterate on rows in memory. Returns the last mean log likelihood too."""
    weight = block.full_weights().sum()
    level = -np.inf
    for _ in range(max_iter):
        likelihood, products = _shared_moments(block, mixture.gaussians())
        mixture = maximise(mixture, products, form)
        gain = likelihood / weight - level
        level = likelihood / weight
        if abs(gain) < tol:
            break
    return mixture, level
