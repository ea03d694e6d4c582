"""Exact EM on all rows. Mixtures of several sizes share each pass."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from daskcluster.base.preparing import Prepared
from daskcluster.compute.block import Block
from daskcluster.engine.journal import once
from daskcluster.io.stores.checkpoint import digest
from daskcluster.methods.mixture.em import Form, Mixture, block_moments, maximise
from daskcluster.methods.mixture.kernels import Gaussians, memberships


@dataclass
class Run:
    mixture: Mixture
    form: Form
    level: float = -np.inf  # the mean log likelihood before the last step
    n_iter: int = 0
    converged: bool = False


def _name(step: str, runs: list[Run]) -> str:
    return f"{step}-{digest([len(run.mixture.weights) for run in runs])}"


def polish(prepared: Prepared, runs: list[Run], max_iter: int, tol: float) -> None:
    for i in range(max_iter):
        if not (live := [run for run in runs if not run.converged]):
            return
        gaussians = [run.mixture.gaussians() for run in live]
        size = sum(each.whiteners.nbytes for each in gaussians)
        step = partial(prepared.dataset.reduce, "step-em", block_moments, gaussians)
        found = once(_name(f"step-em-{i}", live), partial(step, result_bytes=size))
        for run, (likelihood, products) in zip(live, found, strict=True):
            level = likelihood / prepared.summary.weight
            run.mixture = maximise(run.mixture, products, run.form)
            run.converged = bool(abs(level - run.level) < tol)
            run.level = level
            run.n_iter += 1


def _tally(block: Block, mixtures: list[Gaussians]) -> list[tuple[float, np.ndarray, np.ndarray]]:
    tallies = []
    weights = block.full_weights()
    for gaussians in mixtures:
        found = memberships(block.rows, gaussians)
        count = partial(np.bincount, found[:, 0].astype(np.intp), minlength=len(gaussians.means))
        tallies.append((float((found[:, 2] * weights).sum()), count(), count(weights)))
    return tallies


def measure(prepared: Prepared, runs: list[Run]) -> list[tuple[float, np.ndarray, np.ndarray]]:
    """Return each run's log likelihood, and the rows and the weight that each component wins."""
    gaussians = [run.mixture.gaussians() for run in runs]
    tally = partial(prepared.dataset.reduce, "measure-mixtures", _tally, gaussians)
    return once(_name("measure-mixtures", runs), tally)
