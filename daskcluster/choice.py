"""The result of `select_k`."""

from dataclasses import dataclass
from html import escape
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from daskcluster.display import frame_table, number
from daskcluster.kmeans import KMeans
from daskcluster.solvers.criteria import first_least

# +1 where higher is better.
CRITERIA = {
    "view_field": 1,
    "inertia": -1,
    "calinski_harabasz": 1,
    "davies_bouldin": -1,
    "silhouette": 1,
}
_WITNESSES = ("calinski_harabasz", "davies_bouldin", "silhouette")


@dataclass(frozen=True, repr=False, eq=False)
class Choice:
    """The chosen k with its model, and the evidence.

    Attributes
    ----------
    best_k : the chosen number of clusters
    models : a fitted `KMeans` for each k tried; only the chosen one has `labels_`
    scores : a row for each k, and a column for each criterion
    views : which k the view-field criterion picks over which range of T, from coarse to fine
    view_distance : the T that `scores` uses
    cloud_ratio : how many times tighter the clusters are than those of one cloud of that shape
    has_structure : whether that is more than chance explains
    """

    best_k: int
    models: dict[int, KMeans]
    scores: pd.DataFrame
    views: pd.DataFrame
    view_distance: float
    cloud_ratio: float
    has_structure: bool
    settings: dict[str, Any]

    @property
    def model(self) -> KMeans:
        return self.models[self.best_k]

    @property
    def labels(self) -> Any:
        return self.model.labels_

    @property
    def centers(self) -> Any:
        return self.model.centers

    @property
    def notes(self) -> list[str]:
        """Sentences that say why this k was chosen, how clear that is, and what to beware of."""
        notes = [self._reason()] if self.best_k > 1 else []
        if self.has_structure:
            notes += [self._agreement(), self._tightness()]
        else:
            notes.append("No clear structure: one cloud of the same shape splits about as well.")
        ks = self.scores.index
        if len(ks) > 1 and self.has_structure:
            if self.best_k == ks[-1]:
                notes.append(f"{self.best_k} is the largest k tried; try larger ones.")
            elif self.best_k == ks[0] > 2:
                notes.append(f"{self.best_k} is the smallest k tried; try smaller ones.")
        if not self.model.converged_ and self.settings["keep"] == "converged":
            notes.append("Its fit had not converged when it reached max_iter.")
        if self.model.n_omitted_:
            notes.append(f"{self.model.n_omitted_:,} row(s) were left out, with label -1.")
        return notes

    def save(self, path: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a run store: the chosen model, its labels, and the scores."""
        self.model._write_fitted(None, path, overwrite, self)

    def plot(self, axes: Any = None) -> Any:
        """Draw each score against k, and return the Matplotlib axes."""
        from daskcluster import plots

        return plots.scores(self, axes)

    def _notes_html(self) -> str:
        return "<ul>" + "".join(f"<li>{escape(note)}</li>" for note in self.notes) + "</ul>"

    def _repr_html_(self) -> str:
        table = frame_table(self.scores, self.best_k)
        return f"<h3>Chosen k: {self.best_k}</h3>{self._notes_html()}{table}"

    def _winner(self, criterion: str) -> int:
        costs = self.scores[criterion].to_numpy() * -CRITERIA[criterion]
        return int(self.scores.index[first_least(costs)])

    def _reason(self) -> str:
        criterion = self.settings["criterion"]
        reason = f"It has the best {criterion} score"
        if criterion != "view_field":
            return f"{reason}."
        reason += f" at view distance {self.view_distance:.4g}"
        for k, low, high in self.views.itertuples(index=False):
            if k == self.best_k and low <= self.view_distance <= high:
                upper = "upwards" if high == np.inf else f"to {high:.4g}"
                return f"{reason}, and wins from {low:.4g} {upper}."
        return f"{reason}."

    def _agreement(self) -> str:
        picks = {name: self._winner(name) for name in _WITNESSES}
        if set(picks.values()) == {self.best_k}:
            return f"{', '.join(_WITNESSES[:-1])} and {_WITNESSES[-1]} all agree."
        return ", ".join(f"{name} picks {k}" for name, k in picks.items()) + "."

    def _tightness(self) -> str:
        if self.cloud_ratio == np.inf:
            return "Each cluster is a single point."
        return f"The clusters are {self.cloud_ratio:,.1f} times as tight as one cloud's would be."

    def __repr__(self) -> str:
        table = self.scores.to_string(float_format=number, na_rep="-", index_names=False)
        return "\n".join([f"Chosen k: {self.best_k}", *self.notes, "", "k" + table[1:]])
