"""The base of methods that solve a gathered block of rows, and label the rest by a rule."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from daskcluster.base.estimator import Clusterer
from daskcluster.base.planning import Plan, checking_passes, plan_passes
from daskcluster.base.preparing import OMISSION, Prepared, prepare
from daskcluster.compute.block import Block
from daskcluster.compute.draws import Purpose, Shortlist, draw_rows, stream
from daskcluster.compute.metric import Metric
from daskcluster.engine.chunks import reduce_arrays
from daskcluster.engine.gather import check_fits, task_memory
from daskcluster.engine.journal import once
from daskcluster.engine.progress import logger, shown_in_notebooks
from daskcluster.engine.scheduler import kept_in_memory, runs_on_threads
from daskcluster.errors import InputError, check_count
from daskcluster.io.readers import open_samples
from daskcluster.io.samples import Samples


def _draw_landmarks(block: Block, limit: int, key: int, columns: np.ndarray | None) -> Shortlist:
    drawn = draw_rows(block, None, limit, key)
    return drawn if columns is None else drawn._replace(rows=drawn.rows[:, columns])


def draw_landmarks(
    prepared: Prepared, n_landmarks: int, columns: np.ndarray | None = None
) -> Shortlist:
    """Gather rows uniformly at random, in the input's order; of those, only some `columns`."""
    key = stream(prepared.seed, Purpose.LANDMARKS)
    arguments = "gather-landmarks", _draw_landmarks, n_landmarks, key, columns
    gather = partial(prepared.dataset.reduce, *arguments, combine=Shortlist.merge)
    drawn = gather() if prepared.samples.in_memory else once("landmarks", gather)
    order = np.argsort(drawn.numbers)
    return Shortlist(n_landmarks, *(field[order] for field in drawn[1:]))


def landmark_numbers(n_rows: int, n_landmarks: int, seed: int) -> np.ndarray:
    """Return the rows that `draw_landmarks` gives when none is left out, without reading any."""
    drawn = draw_rows(
        Block(np.empty((n_rows, 0))), None, n_landmarks, stream(seed, Purpose.LANDMARKS)
    )
    return np.sort(drawn.numbers)


def _count_labels(n_clusters: int, labels: np.ndarray) -> np.ndarray:
    return np.bincount(labels + 1, minlength=n_clusters + 1)[1:]


def _digest(row: np.ndarray) -> bytes:
    return hashlib.sha1(row.tobytes(), usedforsecurity=False).digest()


def _look_up(labels: dict[bytes, int], rows: np.ndarray, start: int) -> np.ndarray:
    try:
        return np.array([labels[_digest(row)] for row in rows], np.int32)
    except KeyError:
        raise InputError(
            "The input has changed since the fit. Fit again, or use predict."
        ) from None


class LandmarkClusterer(Clusterer):
    """A subclass has `n_clusters`, `n_landmarks`, `standardize` and `random_state`."""

    _stored_arrays: ClassVar = Clusterer._stored_arrays | {
        "landmark_rows_": ("landmark_rows", ("landmark",)),
        "landmark_labels_": ("landmark_labels", ("landmark",)),
    }
    _metric = Metric()
    n_clusters: int
    n_landmarks: Any
    standardize: bool | None
    random_state: Any
    landmark_rows_: np.ndarray
    landmark_labels_: np.ndarray

    def _check_settings(self, samples: Samples) -> None:
        raise NotImplementedError

    def _default_landmarks(self, n_rows: int, n_features: int) -> int:
        """Depends on the data's size alone, so that the result does not depend on the machine."""
        raise NotImplementedError

    def _workspace(self, n_landmarks: int, n_features: int) -> float:
        """Return the bytes that the solver needs in one process."""
        raise NotImplementedError

    def _solve(self, prepared: Prepared, n_landmarks: int) -> None:
        """Set `landmark_rows_`, `landmark_labels_`, and all that `_labeller` needs."""
        raise NotImplementedError

    @shown_in_notebooks
    def fit(self, X: Any, y: None = None) -> Self:  # type: ignore[override]
        """Cluster `X`, which is anything that `open_samples` takes."""
        samples, n_landmarks = self._checked_input(X)
        preparing = self.nan, self.standardize, self.random_state, self._metric, self._omission()
        with self._checkpointed(samples) as checkpoint:
            # Only two passes follow, so the rows are not worth holding.
            prepared = prepare(samples, self.n_clusters, *preparing, None, checkpoint)
            self._note_input(prepared)
            logger.info("solving on %s rows", f"{min(n_landmarks, prepared.summary.n_rows):,}")
            self._solve(prepared, min(n_landmarks, prepared.summary.n_rows))
            self._label_fitted_rows(prepared.samples, whole=n_landmarks >= prepared.summary.n_rows)
        return self

    def _plan(self, samples: Samples) -> Plan:
        samples, n_landmarks = self._checked_input(samples)
        passes = checking_passes(self.standardize, self._metric) + 1  # gathering
        passes += n_landmarks < samples.shape[0]  # labelling the rest
        return plan_passes(samples, passes, self._workspace(n_landmarks, samples.shape[1]))

    def _checked_input(self, X: Any) -> tuple[Samples, int]:
        """Return the rows and how many to gather, or refuse them."""
        self._widen_counts()
        check_count("n_clusters", self.n_clusters)
        samples = self._open_fitted(X)
        if samples.weights is not None:
            raise InputError(
                f"{type(self).__name__} cannot use weights. Leave them out, or use KMeans."
            )
        self._check_settings(samples)
        return samples, self._count_landmarks(*samples.shape)

    def _open_fitted(self, X: Any) -> Samples:
        return open_samples(X)

    def _omission(self) -> str:
        """Return the advice for rows with missing values."""
        return OMISSION

    def _count_landmarks(self, n_rows: int, n_features: int) -> int:
        """Return how many rows to gather, or refuse if the solver would not fit."""
        if self.n_landmarks is not None:
            check_count("n_landmarks", self.n_landmarks, least=self.n_clusters)
        count = min(self.n_landmarks or self._default_landmarks(n_rows, n_features), n_rows)
        fitting, limit = count, task_memory()
        while fitting > 1 and self._workspace(fitting, n_features) > limit:
            fitting = int(fitting * 0.95)
        remedy = f"Pass n_landmarks={fitting} (--landmarks) or fewer; they label the other rows."
        check_fits(f"Solving a block of {count:,} rows", self._workspace(count, n_features), remedy)
        return count

    def _label_fitted_rows(self, samples: Samples, whole: bool) -> None:
        labels: Any
        if whole:
            labels = np.full(samples.shape[0], -1, np.int32)
            labels[self.landmark_rows_] = self.landmark_labels_
            if not samples.in_memory:
                import dask.array as da

                labels = da.from_array(labels)
        else:
            logger.info("labelling every row")
            labels = self._label(samples)[0]
            if self._checkpoint is not None and not samples.in_memory:
                labels = self._checkpoint.kept_array("label-rows", labels)
        self._held_labels = kept_in_memory("label-rows", labels)
        # What workers hold is lost when their client closes, and `labels_` must outlast that.
        self._labelling = self._held_labels if runs_on_threads() else labels, samples.rows
        self.cluster_sizes_ = reduce_arrays(
            "count-labels", partial(_count_labels, self.n_clusters), [self._held_labels], np.add
        )
        self.n_omitted_ = samples.shape[0] - int(self.cluster_sizes_.sum())

    def _fitted_labeller(self) -> Callable[[np.ndarray, int], np.ndarray]:
        assert self._fitted_rows is not None
        assert self._labelling is not None
        if len(self.landmark_rows_) < self.cluster_sizes_.sum():
            return super()._fitted_labeller()
        rows, labels = np.asarray(self._fitted_rows.data), np.asarray(self._labelling[0])
        return partial(_look_up, dict(zip(map(_digest, rows), labels.tolist(), strict=True)))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_held_labels": None}

    def _facts(self) -> dict[str, str]:
        return super()._facts() | {"Solved on": f"{len(self.landmark_rows_):,} rows"}
