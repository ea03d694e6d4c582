"""The result of `select_k`."""

from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from daskcluster.base.display import frame_table, number
from daskcluster.base.result import Result
from daskcluster.compute.ties import first_least
from daskcluster.methods.registry import estimator_named
from daskcluster.methods.select_k import SIGNS

FINDINGS = ("has_structure", "certainty", "other_ks", "stray_clusters", "notes")
_VIEWS = {"k": "view_k", "view_from": "view_from", "view_to": "view_to"}  # their stored names
_LARGEST = 1e300  # JSON has no infinity


def best_place(scores: pd.DataFrame, criterion: str) -> int:
    """Return the row of the table that a criterion prefers; ties go to the first."""
    return first_least(scores[criterion].to_numpy() * -SIGNS[criterion])


@dataclass(frozen=True, repr=False, eq=False)
class Choice:
    """The chosen k with its model, and the evidence.

    Attributes
    ----------
    best_k : the chosen number of clusters
    models : a fitted estimator for each k tried; only the chosen one has `labels_`
    scores : a row for each k, and a column for each criterion
    views : which k the view-field criterion picks over which range of T, from coarse to fine
    view_distance : the T that `scores` uses
    has_structure : whether any k tried has valleys between its clusters, unlike one cloud
    cloud_ratio : how many times denser the chosen clusters typically are than the valleys between
    certainty : "clear", "likely" or "unsure"
    other_ks : up to three more that are worth a look, the best first
    stray_clusters : the numbers of the chosen clusters that are only a few stray rows
    notes : sentences that say all that, and what else to beware of

    A choice of mixtures has no views, and 0 for `view_distance` and `cloud_ratio`.
    """

    best_k: int
    results: dict[int, Result]
    scores: pd.DataFrame
    views: pd.DataFrame
    view_distance: float
    cloud_ratio: float
    has_structure: bool
    settings: dict[str, Any]
    certainty: str = "unsure"
    other_ks: list[int] = field(default_factory=list)
    stray_clusters: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @cached_property
    def models(self) -> dict[int, Any]:
        estimator = estimator_named(self.results[self.best_k].method.name)
        return {k: estimator.from_result(each) for k, each in self.results.items()}

    @property
    def model(self) -> Any:
        return self.models[self.best_k]

    @property
    def labels(self) -> Any:
        return self.model.labels_

    @property
    def centers(self) -> Any:
        result = self.model.result_
        return result.features.wrap_centers(result.centers)

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a run store: the chosen model, its labels, and the scores."""
        from daskcluster.base.storing import write_fitted

        write_fitted(self.results[self.best_k], None, path, overwrite, self.contents())

    def contents(self) -> Any:
        """Return the evidence, as a part of a run store."""
        from daskcluster.io.stores.run_store import Contents

        scores = self.scores.reset_index()
        arrays = {name: (("k",), column.to_numpy()) for name, column in scores.items()}
        arrays |= {_VIEWS[name]: (("view",), v.to_numpy()) for name, v in self.views.items()}
        attrs = {name: getattr(self, name) for name in ("best_k", *FINDINGS)}
        attrs["cloud_ratio"] = min(self.cloud_ratio, _LARGEST)
        attrs["selection"] = self.settings | {"view_distance": self.view_distance}
        return Contents(dict(arrays), attrs)

    @classmethod
    def from_store(cls, run: Any, result: Result) -> Choice:
        attrs = run.attrs
        settings = dict(attrs["selection"])
        scores = {name: run.read(name) for name in ("k", *SIGNS) if name in run}
        return cls(
            best_k=attrs["best_k"],
            results={attrs["best_k"]: result},
            scores=pd.DataFrame(scores).set_index("k"),
            views=pd.DataFrame({name: run.read(stored) for name, stored in _VIEWS.items()}),
            view_distance=settings.pop("view_distance"),
            cloud_ratio=attrs["cloud_ratio"] if attrs["cloud_ratio"] < _LARGEST else np.inf,
            settings=settings,
            **{name: attrs[name] for name in FINDINGS if name in attrs},
        )

    def plot(self, axes: Any = None) -> Any:
        """Draw each score against k, and return the Matplotlib axes."""
        from daskcluster import plots

        return plots.scores(self, axes)

    def notes_html(self) -> str:
        return "<ul>" + "".join(f"<li>{escape(note)}</li>" for note in self.notes) + "</ul>"

    def _repr_html_(self) -> str:
        table = frame_table(self.scores, self.best_k)
        return f"<h3>Chosen k: {self.best_k}</h3>{self.notes_html()}{table}"

    def __repr__(self) -> str:
        table = self.scores.to_string(float_format=number, na_rep="-", index_names=False)
        return "\n".join([f"Chosen k: {self.best_k}", *self.notes, "", "k" + table[1:]])
