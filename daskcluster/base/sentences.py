"""Say in plain words what sets a cluster apart."""

import numpy as np

from daskcluster.base.display import rough

_NOTICEABLE = 0.25  # standard deviations
_MOST_NAMED = 3
_ORDINARY = "Close to the average in everything."


def _how_much(effect: float) -> str:
    degree = "much " if abs(effect) >= 1 else "" if abs(effect) >= 0.5 else "slightly "
    return degree + ("higher" if effect > 0 else "lower")


def _sentence(phrases: list[str]) -> str:
    text = "; ".join(phrases)
    return f"{text[0].upper()}{text[1:]}." if phrases else _ORDINARY


def of_features(
    names: list[str],
    means: np.ndarray,
    overall: np.ndarray,
    effects: np.ndarray,
    indicators: np.ndarray,
) -> str:
    """Name the few features in which one cluster lies furthest from all rows."""
    strengths = np.nan_to_num(np.abs(effects))
    strengths[indicators & (effects < 0)] = 0  # what it has instead says more
    picks = np.argsort(-strengths.round(9), kind="stable")[:_MOST_NAMED]
    phrases = [
        f"more often {names[i]} ({means[i]:.0%}, against {overall[i]:.0%})"
        if indicators[i]
        else f"{_how_much(effects[i])} {names[i]} ({' against '.join(rough(means[i], overall[i]))})"
        for i in picks[strengths[picks] >= _NOTICEABLE]
    ]
    return _sentence(phrases)


def of_field(names: list[str], gaps: np.ndarray, effects: np.ndarray, unit: str) -> str:
    """For one variable over times or places. `gaps` are from the mean of all rows."""
    if not (np.abs(effects) >= _NOTICEABLE).any():
        return _ORDINARY
    unit = unit and f" {unit}"
    level = np.nanmean(effects)
    phrases = [
        f"{_how_much(level)} on the whole, by {abs(np.nanmean(gaps)):.3g}{unit}"
        if abs(level) >= _NOTICEABLE
        else "about average on the whole"
    ]
    for sign, side in ((1, "above"), (-1, "below")):
        place = np.nanargmax(sign * gaps)
        if sign * effects[place] >= _NOTICEABLE and 4 * abs(gaps[place]) >= np.nanmax(abs(gaps)):
            phrases.append(f"furthest {side} at {names[place]} ({gaps[place]:+.3g}{unit})")
    return _sentence(phrases)
