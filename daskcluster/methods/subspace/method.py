"""Subspace clustering: rows that lie near one of several subspaces, linear or affine."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from daskcluster.base.fitting import renumber
from daskcluster.base.landmarks import LandmarkMethod, draw_landmarks, unnormalised_rows
from daskcluster.base.method import Fitted, RowFunction
from daskcluster.base.preparing import Prepared
from daskcluster.compute.conversion import unit_rows, working_type
from daskcluster.compute.draws import Purpose, generator
from daskcluster.compute.metric import Metric
from daskcluster.compute.ties import by_first_row
from daskcluster.engine.tasks import blas_threads, run_one
from daskcluster.errors import InputError, check_amount, check_choice, check_count, warn_unconverged
from daskcluster.io.samples import Samples
from daskcluster.methods.spectral.graph_cut import DENSE_GRAPH_ROWS, best_cut, embed
from daskcluster.methods.subspace import CODINGS, LOSSES
from daskcluster.methods.subspace.bases import Bases, fit_bases
from daskcluster.methods.subspace.graph import affinity, distinct_lines, ridge_links, whitened
from daskcluster.methods.subspace.refining import refined
from daskcluster.methods.subspace.self_expression import DENSE_ROWS, SECOND_STAGE, Settings, express
from daskcluster.methods.subspace.views import choose_view, lie_flat, lifted

_SPARSE_OPERATIONS = 2e11  # rows^2 x features, in one pass
_MOST_SPARSE_ROWS = 100_000
_SPARSE_LANDMARKS = 10_000
_DENSE_LANDMARKS = 3000
_N_CUTS = 4


def _prepare(rows: np.ndarray, whiten: Any, keep_features: bool) -> tuple[np.ndarray, ...]:
    firsts, lines = distinct_lines(rows)
    distinct = rows[firsts]
    coded = distinct.astype(np.float32) if keep_features else whitened(distinct, whiten)
    return firsts, lines, coded


def _rule(rows: np.ndarray, labels: np.ndarray, n_clusters: int, is_affine: bool) -> Fitted:
    """Fit the bases to rows in the input's own coordinates."""
    if not is_affine:
        return _attributes(fit_bases(unit_rows(rows), labels, n_clusters))
    members = labels == np.arange(n_clusters)[:, None]
    offsets = members @ rows / members.sum(axis=1, keepdims=True).clip(1)
    return _attributes(fit_bases(rows, labels, n_clusters, offsets)) | {"offsets_": offsets}


def _attributes(bases: Bases) -> Fitted:
    return {"bases_": bases.directions, "ranks_": bases.ranks}


def _placed(matrix: Any, firsts: np.ndarray, n_rows: int) -> Any:
    """Widen a matrix among distinct rows to all landmarks; copies get empty rows and columns."""
    if len(firsts) == n_rows:
        return matrix
    spread = sparse.eye_array(n_rows, format="csr", dtype=np.float32)[firsts]
    return spread.T @ matrix @ spread


@dataclass(eq=False, repr=False, kw_only=True)
class SubspaceClusteringMethod(LandmarkMethod):
    """See `SubspaceClustering`."""

    method: str = "dessc"
    loss: str = "squared"
    gamma: float = 10.0
    tau: float | None = None
    n_nonzero: int = 5
    alpha: float | None = None
    rho: float | None = None
    eta: float = 0.02
    beta: float = 0.1
    n_rounds: int = 0
    n_steps: int = 8
    max_iter: int = 200
    whiten: float | str = "auto"
    affine: bool | str = "auto"
    n_neighbors: int = 7
    n_components: int | None = None

    name = "SubspaceClustering"
    stored_arrays: ClassVar = LandmarkMethod.stored_arrays | {
        "bases_": ("bases", ("direction", "feature")),
        "offsets_": ("offsets", ("cluster", "feature")),
        "ranks_": ("ranks", ("cluster",)),
        "objective_history_": ("objective_history", ("round",)),
    }
    stored_values: ClassVar = ("n_iter_", "converged_")
    newer_names = ("pca", "affine", "offsets_")
    distance = Metric(cosine=True)

    def _resolved(self) -> Settings:
        resolved: dict[str, Any] = self.settings() | {
            "robust": self.loss == "robust",
            "tau": self.tau or {"dessc": 0.1, "ensc": 0.9}.get(self.method, 1.0),
            "rho": self.rho or (1.0 if self.method == "srr" else 5.0),
        }
        return Settings(**{name: resolved[name] for name in Settings._fields})

    def _check_settings(self, samples: Samples) -> None:
        check_choice("method", self.method, CODINGS)
        check_choice("loss", self.loss, LOSSES)
        given = {name: value for name, value in self.settings().items() if value is not None}
        for name in ("gamma", "tau", "alpha", "rho", "eta", "beta"):
            check_amount(name, given.get(name, 1), positive=name != "eta")
        for name in ("n_nonzero", "n_steps", "max_iter", "n_neighbors", "n_components"):
            check_count(name, given.get(name, 1), most=64 if name == "n_nonzero" else None)
        check_count("n_rounds", self.n_rounds, least=0)
        if self.whiten not in ("auto", "cap"):
            check_amount('whiten, unless "auto" or "cap",', self.whiten)
        if self.affine not in ("auto", True, False):
            raise InputError(f'affine is {self.affine!r}; choose from "auto", True and False.')
        if self.gamma <= 1:
            raise InputError("gamma must exceed 1, or no row gets a coefficient.")
        if (self.tau or 0) > 1 or (not isinstance(self.whiten, str) and self.whiten > 1):
            raise InputError("tau and whiten are shares; give at most 1.")
        is_plain = self.whiten in ("auto", 0) and not self.tau
        if self.loss == "robust" and not (is_plain and self.method in (*SECOND_STAGE, "ssc")):
            raise InputError(
                'loss="robust" goes only with dessc, srr and ssc, and without whiten or tau.'
            )
        if self.n_rounds and self.method not in SECOND_STAGE:
            raise InputError("n_rounds goes only with dessc and srr, which have two stages.")

    def _default_landmarks(self, n_rows: int, n_features: int) -> int:
        if self._resolved().is_dense:
            return _DENSE_LANDMARKS
        if n_rows <= min(math.sqrt(_SPARSE_OPERATIONS / n_features), _MOST_SPARSE_ROWS):
            return n_rows
        return max(_SPARSE_LANDMARKS, 200 * self.n_clusters)

    def _workspace(self, n_landmarks: int, n_features: int) -> float:
        dense_rows = n_landmarks
        if not self._resolved().is_dense:
            dense_rows = min(n_landmarks, max(DENSE_ROWS, DENSE_GRAPH_ROWS))
        return 48.0 * dense_rows**2 + n_landmarks * (32.0 * n_features + 3000)

    def _solve_landmarks(self, prepared: Prepared, n_landmarks: int) -> Fitted:
        seed = prepared.seed
        _, _, numbers, rows = draw_landmarks(prepared, n_landmarks)
        rows = rows.astype(working_type(prepared.samples.data.dtype), copy=False)
        follows_data = self.whiten == "auto" and self.loss == "squared" and prepared.is_revised
        follows_data &= self.method != "bdr"  # which stalls on whitened rows
        with blas_threads(1):
            is_flat = follows_data and lie_flat(rows, self.n_clusters)
        whiten = self.whiten
        if whiten == "auto":
            whiten = "cap" if self.method == "dessc" else 0
        if not is_flat and self.affine in ("auto", False):
            fitted = self._solve_units(
                rows, whiten, seed, adds_links=follows_data, keeps_bases=True
            )
            return fitted | {"landmark_rows_": numbers}
        whole = unnormalised_rows(prepared, numbers, self.nan != "raise")
        if is_flat:
            with blas_threads(1):  # more only get in the way of such small products
                return self._solve_flat(whole, seed) | {"landmark_rows_": numbers}
        fitted = self._solve_units(lifted(whole), whiten, seed)
        labels = fitted["landmark_labels_"]
        rule = run_one("refit-bases", _rule, whole, labels, self.n_clusters, True)
        return fitted | rule | {"landmark_rows_": numbers}

    def _solve_flat(self, rows: np.ndarray, seed: int) -> Fitted:
        k = self.n_clusters
        view = run_one("choose-view", choose_view, rows, k, self.affine, seed)
        fitted = self._solve_units(view.rows, 0, seed)
        labels = run_one("refine-labels", refined, view, fitted["landmark_labels_"], k)
        labels = renumber(labels, by_first_row(labels, k))
        rule = run_one("refit-bases", _rule, rows, labels, k, view.is_affine)
        return fitted | rule | {"landmark_labels_": labels}

    def _solve_units(
        self,
        rows: np.ndarray,
        whiten: Any,
        seed: int,
        adds_links: bool = False,
        keeps_bases: bool = False,
    ) -> Fitted:
        """Cluster unit rows. Their bases are worth keeping only in the input's own coordinates."""
        resolved = self._resolved()
        k = self.n_clusters
        firsts, lines, coded = run_one("prepare-rows", _prepare, rows, whiten, resolved.robust)
        if len(firsts) < k:
            raise InputError(
                f"The rows point along only {len(firsts)} line(s) through the origin (n_features="
                f"{rows.shape[1]}), fewer than n_clusters={k}. Ask for fewer, or use KMeans."
            )
        fit = express(coded, resolved, k)
        distinct = rows[firsts]
        graph = affinity(fit.relations, self.n_neighbors)
        if self.method == "dessc":  # the codes' own links steady those that Z derives from them
            graph = graph + affinity(fit.codes, self.n_neighbors) / 2
            if adds_links and len(firsts) <= DENSE_ROWS:
                graph = graph + run_one("link-by-ridge", ridge_links, distinct, self.n_neighbors)
        labels = self._cut(graph, seed)
        matrices = {"coefficients_": fit.codes, "relations_": fit.relations, "affinity_": graph}
        fitted = {name: _placed(matrix, firsts, len(rows)) for name, matrix in matrices.items()}
        is_linked = labels >= 0
        if keeps_bases or not is_linked.all():
            bases = run_one("fit-bases", fit_bases, distinct[is_linked], labels[is_linked], k)
            labels[~is_linked] = bases.label(distinct[~is_linked])
            fitted |= _attributes(bases)
        if not fit.converged:
            is_iterative = self.method in ("lrr", "bdr")
            remedy = "Raise max_iter" if is_iterative else "Lower gamma, or raise tau,"
            warn_unconverged(
                f"{self.method} reached its iteration limit. {remedy} to let it converge."
            )
        return fitted | {
            "landmark_labels_": labels[lines],
            "objective_history_": np.array(fit.objectives),
            "converged_": bool(fit.converged),
            "n_iter_": len(fit.objectives),
        }

    def _cut(self, graph: Any, seed: int) -> np.ndarray:
        """Return the rows' labels, with -1 for those that have no link."""
        k = self.n_clusters
        linked = np.flatnonzero(np.diff(graph.indptr))
        if len(linked) < k:  # the rows are orthogonal, so any grouping is as good
            return np.arange(graph.shape[0], dtype=np.int32) % k
        rng = generator(seed, Purpose.RESTART)
        n_vectors = self.n_components or k
        embedding = run_one("embed-graph", embed, graph[linked][:, linked], n_vectors, rng)
        found = best_cut(embedding.vectors, k, seed, _N_CUTS).labels
        labels = np.full(graph.shape[0], -1, np.int32)
        labels[linked] = renumber(found, by_first_row(found, k))
        return labels

    def renumbered(self, fitted: Fitted, order: np.ndarray) -> Fitted:
        bases = np.split(fitted["bases_"], fitted["ranks_"].cumsum()[:-1])
        rule = {"bases_": np.vstack([bases[i] for i in order]), "ranks_": fitted["ranks_"][order]}
        if "offsets_" in fitted:
            rule["offsets_"] = fitted["offsets_"][order]
        return super().renumbered(fitted, order) | rule

    def labeller(self, fitted: Fitted) -> RowFunction:
        bases = Bases(fitted["bases_"], fitted["ranks_"])
        if "offsets_" in fitted:
            return partial(bases.label_about, fitted["offsets_"])
        return bases.label

    def facts(self, fitted: Fitted) -> dict[str, str]:
        ranks = sorted({fitted["ranks_"].min(), fitted["ranks_"].max()})
        solver = self.method + ("" if fitted["converged_"] else " (not converged)")
        return super().facts(fitted) | {
            "Solver": solver,
            "Basis ranks": " to ".join(map(str, ranks)) + ", affine" * ("offsets_" in fitted),
        }
