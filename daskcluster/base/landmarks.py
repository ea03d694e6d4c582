"""The base of methods that solve a gathered block of rows, and label the rest by a rule."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from daskcluster.base.confirming import Cleaning
from daskcluster.base.far_groups import Surroundings
from daskcluster.base.fitting import renumber
from daskcluster.base.method import Fitted, Method, Solution
from daskcluster.base.planning import Plan, plan_passes
from daskcluster.base.preparing import Needs, Prepared
from daskcluster.base.preprocessing import StoredArrays
from daskcluster.compute.block import Block, in_row_order
from daskcluster.compute.draws import Purpose, Shortlist, draw_rows, merge_each, stream
from daskcluster.engine.dataset import Dataset
from daskcluster.engine.gather import check_fits, task_memory
from daskcluster.engine.journal import once
from daskcluster.engine.progress import logger
from daskcluster.engine.scheduler import idle_threads_helping
from daskcluster.errors import InputError, check_count
from daskcluster.io.samples import Samples

LANDMARK_ARRAYS: StoredArrays = {
    "landmark_rows_": ("landmark_rows", ("landmark",)),
    "landmark_labels_": ("landmark_labels", ("landmark",)),
}
_FAR_SHARE = 8  # at most one landmark in so many is from a far group


def _whole(block: Block) -> list[tuple]:
    kept = np.ones(len(block.rows), bool) if block.kept is None else block.kept
    return [(block.start, block.rows, kept, *[block.weights] * (block.weights is not None))]


@idle_threads_helping()
def gather_rows(prepared: Prepared) -> Block:
    """Return a copy of all rows."""
    parts = prepared.dataset.reduce("gather-rows", _whole, combine=list.__add__)
    rows, kept, *weights = in_row_order(parts)
    return Block(rows, next(iter(weights), None), 0, None if len(kept) == len(rows) else kept)


def _draw(
    block: Block, limit: int, key: int, columns: np.ndarray | None, around: Surroundings | None
) -> list[Shortlist]:
    drawn = draw_rows(block, None, limit, key)
    drawn = drawn if columns is None else drawn._replace(rows=drawn.rows[:, columns])
    return [drawn, around.draw_far(block, key)] if around else [drawn]


def draw_landmarks(
    prepared: Prepared, n_landmarks: int, columns: np.ndarray | None = None
) -> Shortlist:
    """Gather random rows, with some of each small far group, in the input's order.

    columns : of a square matrix, to keep; its rows are drawn uniformly
    """
    if columns is None and n_landmarks >= prepared.summary.n_rows:
        block = gather_rows(prepared)
        numbers = block.row_numbers(np.arange(len(block.rows)))
        return Shortlist(n_landmarks, np.zeros(len(numbers)), numbers, block.rows)

    def gather() -> Shortlist:
        seeks = columns is None and prepared.is_revised
        around = Surroundings.of(prepared.pilot) if seeks else None
        if around and prepared.frame.metric.cosine and around.reach >= 4:
            around = None  # no two unit rows are that far apart
        key = stream(prepared.seed, Purpose.LANDMARKS)
        drawn, *far = prepared.dataset.reduce(
            "gather-landmarks", _draw, n_landmarks, key, columns, around, combine=merge_each
        )
        if around is None:
            return drawn
        added = around.grouped(far[0], n_landmarks // _FAR_SHARE)
        is_other = ~np.isin(drawn.numbers, added.numbers)
        others = Shortlist(n_landmarks, *(field[is_other] for field in drawn[1:]))
        return others.merge(added._replace(ranks=-added.ranks))

    drawn = gather() if prepared.samples.in_memory else once("landmarks", gather)
    order = np.argsort(drawn.numbers)
    return Shortlist(n_landmarks, *(field[order] for field in drawn[1:]))


def _numbered(block: Block, numbers: np.ndarray) -> list[tuple]:
    own = block.row_numbers(np.arange(len(block.rows)))
    return [(block.start, block.rows[np.isin(own, numbers)])]


def unnormalised_rows(prepared: Prepared, numbers: np.ndarray, omits: bool) -> np.ndarray:
    """Read these rows again as float64, at their own lengths."""
    dataset = Dataset(prepared.samples.data, passes=False)
    dataset.transform("preprocess", Cleaning(prepared.preprocessing, omits, False).apply)
    gather = partial(dataset.reduce, "gather-landmarks", _numbered, numbers, combine=list.__add__)
    parts = once("unnormalised-landmarks", gather)
    return in_row_order(parts)[0].astype(np.float64)


def check_distinct(n_distinct: int, n_clusters: int) -> None:
    if n_distinct < n_clusters:
        found = "one cluster" if n_distinct == 1 else f"{n_distinct} clusters"
        raise InputError(
            f"The rows solved are copies of so few that they form only {found}, not "
            f"n_clusters={n_clusters}. Ask for fewer."
        )


def refuse_weights(samples: Samples, name: str, instead: str = "KMeans") -> None:
    if samples.weights is not None:
        raise InputError(f"{name} cannot use weights. Leave them out, or use {instead}.")


def values_of_all(fitted: Fitted, name: str, n_rows: int, fill: float) -> np.ndarray:
    """Put an attribute of the landmarks on the input's rows. Those left out get `fill`."""
    if len(fitted[name]) == n_rows:
        return fitted[name].copy()
    values = np.full(n_rows, fill, fitted[name].dtype)
    values[fitted["landmark_rows_"]] = fitted[name]
    return values


def labels_of_all(fitted: Fitted, n_rows: int) -> np.ndarray:
    """Return the input's labels, if every row that was not left out is a landmark."""
    return values_of_all(fitted, "landmark_labels_", n_rows, -1)


def landmark_numbers(n_rows: int, n_landmarks: int, seed: int) -> np.ndarray:
    """Return the rows of a square matrix that `draw_landmarks` gives, without reading any."""
    key = stream(seed, Purpose.LANDMARKS)
    return np.sort(draw_rows(Block(np.empty((n_rows, 0))), None, n_landmarks, key).numbers)


@dataclass(eq=False, repr=False)
class LandmarkMethod(Method):
    n_clusters: int = 2
    _: KW_ONLY
    n_landmarks: int | None = None

    stored_arrays: ClassVar = LANDMARK_ARRAYS

    def _check_settings(self, samples: Samples) -> None:
        raise NotImplementedError

    def _default_landmarks(self, n_rows: int, n_features: int) -> int:
        """Depends on the data's size alone, so that the result does not depend on the machine."""
        raise NotImplementedError

    def _workspace(self, n_landmarks: int, n_features: int) -> float:
        """Return the bytes that the solver needs in one process."""
        raise NotImplementedError

    def _solve_landmarks(self, prepared: Prepared, n_landmarks: int) -> Fitted:
        """Return `landmark_rows_`, `landmark_labels_`, and all that the labeller needs."""
        raise NotImplementedError

    def needs(self, samples: Samples) -> Needs:
        check_count("n_clusters", self.n_clusters)
        refuse_weights(samples, self.name)
        if self.pca is None:
            samples.check_dense(self.name)
        self._check_settings(samples)
        self._check_memory(self._count_landmarks(samples), self.width(samples))
        return Needs(self.n_clusters, self.distance)  # two passes are not worth holding rows for

    def plan(self, samples: Samples) -> Plan:
        passes = self.count_passes(samples, self.needs(samples).metric) + 1  # gathering
        n_landmarks = self._count_landmarks(samples)
        passes += n_landmarks < samples.shape[0]  # labelling the rest
        return plan_passes(samples, passes, self._workspace(n_landmarks, self.width(samples)))

    def solve(self, prepared: Prepared) -> Solution:
        n_landmarks = min(self._count_landmarks(prepared.samples), prepared.summary.n_rows)
        logger.info("solving on %s rows", f"{n_landmarks:,}")
        fitted = self._solve_landmarks(prepared, n_landmarks)
        if n_landmarks < prepared.summary.n_rows:
            return Solution(fitted, self.n_clusters)
        return Solution(fitted, self.n_clusters, labels_of_all(fitted, prepared.samples.shape[0]))

    def facts(self, fitted: Fitted) -> dict[str, str]:
        return {"Solved on": f"{len(fitted['landmark_rows_']):,} rows"}

    def renumbered(self, fitted: Fitted, order: np.ndarray) -> Fitted:
        return {"landmark_labels_": renumber(fitted["landmark_labels_"], order)}

    def _count_landmarks(self, samples: Samples) -> int:
        n_rows = samples.shape[0]
        if self.n_landmarks is not None:
            check_count("n_landmarks", self.n_landmarks, least=self.n_clusters)
        return min(self.n_landmarks or self._default_landmarks(n_rows, self.width(samples)), n_rows)

    def _check_memory(self, count: int, n_features: int) -> None:
        fitting = count
        limit = task_memory()
        while fitting > 1 and self._workspace(fitting, n_features) > limit:
            fitting = int(fitting * 0.95)
        remedy = f"Pass n_landmarks={fitting} (--landmarks) or fewer; they label the other rows."
        check_fits(f"Solving a block of {count:,} rows", self._workspace(count, n_features), remedy)
