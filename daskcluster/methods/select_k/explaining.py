"""Say in plain words how sure a choice of k is, and what else to look at."""

from collections.abc import Sequence

import numpy as np

from daskcluster.methods.select_k.choice import Choice, best_place
from daskcluster.methods.select_k.structure import CLEAR, Evidence

_WITNESSES = ("calinski_harabasz", "davies_bouldin", "silhouette")
_MOST_STRAYS = 5  # that are named one by one


def certainty(chosen: Evidence) -> str:
    return "clear" if chosen.support >= CLEAR else "likely" if chosen.support >= 1 else "unsure"


def explain(choice: Choice, evidence: Sequence[Evidence]) -> list[str]:
    """`evidence` has an entry for each k tried."""
    fitted = choice.results[choice.best_k].fitted
    chosen = evidence[choice.scores.index.get_loc(choice.best_k)]
    notes = [_sureness(choice, chosen), _strays(choice), _others(choice)]
    notes.append(_edge(choice, evidence[-1]))
    if choice.has_structure:
        notes += [_reason(choice), _agreement(choice)]
    if not fitted["converged_"] and choice.settings["keep"] == "converged":
        notes.append("Its fit had not converged when it reached max_iter.")
    if n_omitted := fitted["n_omitted_"]:
        notes.append(f"{n_omitted:,} row(s) were left out, with label -1.")
    return list(filter(None, notes))


def _listing(items: Sequence[object]) -> str:
    *firsts, last = map(str, items)
    return f"{', '.join(firsts)} and {last}" if firsts else last


def _sureness(choice: Choice, chosen: Evidence) -> str:
    if not choice.has_structure:
        cutting = " These clusters only cut it up." * (choice.best_k > 1)
        most = choice.scores.index[-1]
        return f"No clear structure: up to k = {most}, the rows look like one cloud.{cutting}"
    if choice.certainty == "unsure":
        return "Unsure: there is more than one cloud, but not all of these clusters are groups."
    contrast = f"{chosen.contrast:.1f}" if chosen.contrast < 100 else "100 or more"
    denser = f"the clusters are typically {contrast} times as dense as the space between them"
    closest = "" if chosen.all_apart else ", but not every gap is plain"
    return f"A {choice.certainty} choice: {denser}{closest}."


def _strays(choice: Choice) -> str:
    strays = choice.stray_clusters
    sizes = choice.results[choice.best_k].sizes
    if not strays:
        return ""
    n_rows = int(sizes[strays].sum())
    rows = "1 stray row" if n_rows == 1 else f"{n_rows:,} stray rows"
    if len(strays) == 1:
        return f"Cluster {strays[0]} is only {rows}, not a group."
    if len(strays) > _MOST_STRAYS:
        return f"{len(strays)} clusters are only {rows} in all, not groups."
    return f"Clusters {_listing(strays)} are only {rows} in all, not groups."


def _others(choice: Choice) -> str:
    return f"Also worth a look: k = {_listing(choice.other_ks)}." if choice.other_ks else ""


def _edge(choice: Choice, finest: Evidence) -> str:
    ks = choice.scores.index
    if len(ks) == 1:
        return ""
    if choice.best_k == ks[-1]:
        return f"{ks[-1]} is the largest k tried; try larger ones."
    if choice.best_k == ks[0] > (2 if choice.has_structure else 1):
        advice = "try smaller ones" if choice.has_structure else "include 1 to allow one cluster"
        return f"{ks[0]} is the smallest k tried; {advice}."
    if choice.certainty != "clear" and finest.mostly_apart:
        return f"At {ks[-1]}, the largest k tried, most clusters are still apart; try larger ones."
    return ""


def _winner(choice: Choice, criterion: str) -> int:
    return int(choice.scores.index[best_place(choice.scores, criterion)])


def _reason(choice: Choice) -> str:
    criterion = choice.settings["criterion"]
    view = choice.view_distance
    if _winner(choice, criterion) != choice.best_k:
        return "It is on no rung of the ladder of views, so its valleys alone decided."
    reason = f"It has the best {criterion} score"
    if criterion != "view_field":
        return f"{reason}."
    reason += f" at view distance {view:.4g}"
    for k, low, high in choice.views.itertuples(index=False):
        if k == choice.best_k and low <= view <= high:
            upper = "upwards" if high == np.inf else f"to {high:.4g}"
            return f"{reason}, and wins from {low:.4g} {upper}."
    return f"{reason}."


def _agreement(choice: Choice) -> str:
    picks = {name: _winner(choice, name) for name in _WITNESSES}
    if set(picks.values()) == {choice.best_k}:
        return f"{_listing(_WITNESSES)} all agree."
    return ", ".join(f"{name} picks {k}" for name, k in picks.items()) + "."
