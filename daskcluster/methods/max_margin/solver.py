"""Max-margin clustering of one block: choose among searched labels, then run the label loop."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from daskcluster.compute.contingency import count_pairs
from daskcluster.compute.stored_types import stored_as
from daskcluster.compute.ties import first_least
from daskcluster.errors import InputError
from daskcluster.methods.max_margin.dual import Problem, Solution, solve_dual
from daskcluster.methods.max_margin.label_search import Spectrum, search_labels
from daskcluster.methods.max_margin.proxy import TRANSFORMS, FixedKernel, ProxyKernel
from daskcluster.methods.max_margin.sip import solve_sip
from daskcluster.metrics.agreement import adjusted_rand

GAP_C = 30.0
SPREAD_C = 0.1
BALANCE = 0.3
_WIDE_BALANCE = 0.96
_RELATED = 0.25  # adjusted Rand index; for two equal clusters, three rows in four agree
_CLEANER = 2 / 3


@stored_as("Candidate")
class Candidate(NamedTuple):
    labels: np.ndarray
    explained: float  # at its own c
    c: float


def least_size(n_rows: int, n_clusters: int, balance: float) -> int:
    """For two clusters, this keeps |sum(y)| within balance * n_rows."""
    size = (1 - balance) / 2 * n_rows / (n_clusters if n_clusters > 2 else 1)
    return max(min(int(np.ceil(size)), n_rows // n_clusters), 1)


def search_candidates(
    spectrum: Spectrum,
    n_clusters: int,
    c: float | None,
    balance: float | None,
    seed: int,
    restarts: Sequence[int],
) -> list[dict[str, Candidate]]:
    """Search for a "gap"; also for "spread" if c is None, and "uneven" sizes if balance is."""
    searches = {"gap": (c or GAP_C, BALANCE if balance is None else balance)}
    if c is None:
        searches["spread"] = SPREAD_C, searches["gap"][1]
    if balance is None:
        searches["uneven"] = c or GAP_C, _WIDE_BALANCE
    found = {}
    for kind, (value, bound) in searches.items():
        smallest = least_size(len(spectrum.vectors), n_clusters, bound)
        results = search_labels(spectrum, value, n_clusters, smallest, seed, restarts)
        found[kind] = [Candidate(*result, value) for result in results]
    return [dict(zip(found, row, strict=True)) for row in zip(*found.values(), strict=True)]


def choose_labels(
    spectrum: Spectrum, n_clusters: int, searched: list[dict[str, Candidate]]
) -> Candidate:
    """Take the widest gap if it refines the split by spread; any other must be much cleaner.

    In overlapping data the widest gap often runs along one coarsely recorded feature.
    """
    best = {
        kind: searched[first_least([-row[kind].explained for row in searched])][kind]
        for kind in searched[0]
    }
    chosen = best["gap"]
    features = spectrum.features(best["gap"].c)

    def unexplained(candidate: Candidate) -> float:
        sums = np.eye(n_clusters)[candidate.labels].T @ features
        return n_clusters - 1 - float((sums**2).sum(axis=1) @ (1 / np.bincount(candidate.labels)))

    spread = best.get("spread", chosen)
    if adjusted_rand(count_pairs(chosen.labels, spread.labels).coded()) < _RELATED:
        chosen = spread
    for rival in (best["gap"], best.get("uneven", chosen)):
        if unexplained(rival) < _CLEANER * unexplained(chosen):
            chosen = rival
    return chosen


class Loop(NamedTuple):
    """The settings of the label loop."""

    method: str
    solver: str
    C: float
    rho: float
    balance: float
    max_iter: int
    tol: float


@stored_as("Outcome")
class Outcome(NamedTuple):
    labels: np.ndarray
    solutions: list[Solution]  # of the last round: one, or one for each cluster against the rest
    objectives: list[float]  # of each round
    converged: bool


def alternate(matrix: np.ndarray, labels: np.ndarray, n_clusters: int, loop: Loop) -> Outcome:
    """Solve for fixed labels and relabel by the scores, until no label changes."""
    if loop.solver == "fast":
        values, vectors = np.linalg.eigh(matrix)
        if loop.method == "ikmmc":
            kernel: ProxyKernel | FixedKernel = ProxyKernel(values, vectors, loop.rho)
        else:
            kernel = FixedKernel(TRANSFORMS[loop.method](values), vectors)

    def solve(cluster: int, last: Solution | None) -> Solution:
        signs = np.where(labels == cluster, 1.0, -1.0)
        problem = Problem(signs, loop.C, loop.balance, 2 / n_clusters - 1)
        if loop.solver == "sip":
            return solve_sip(matrix, loop.rho, problem, loop.tol)
        return solve_dual(kernel, problem, loop.tol, last and last.beta)

    clusters = [1] if n_clusters == 2 else list(range(n_clusters))  # each against the rest
    objectives = []
    solutions: list = [None] * len(clusters)
    for _ in range(loop.max_iter):
        solutions = [
            solve(cluster, last) for cluster, last in zip(clusters, solutions, strict=True)
        ]
        objectives.append(sum(solution.objective for solution in solutions))
        scores = np.array([solution.scores for solution in solutions])
        before = labels
        labels = scores.argmax(axis=0) if n_clusters > 2 else (scores[0] > 0).astype(np.intp)
        if (n_found := len(np.unique(labels))) < n_clusters:
            found = "one cluster" if n_found == 1 else f"{n_found} clusters"
            raise InputError(
                f"Max-margin clustering put every row in {found}. "
                "The balance bound limits scores, not sizes: raise c or C, or lower balance."
            )
        if unchanged := np.array_equal(labels, before):
            break
    is_certified = all(solution.gap <= loop.tol for solution in solutions)
    return Outcome(labels, solutions, objectives, unchanged and is_certified)
