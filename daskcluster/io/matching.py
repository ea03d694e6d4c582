"""Line up the features of new rows with those that a model was fitted on."""

import math
import re
from dataclasses import replace

import numpy as np
import pandas as pd

from daskcluster.errors import InputError
from daskcluster.io.axes import Axes
from daskcluster.io.options import listed
from daskcluster.io.periods import calendar_of, is_like_period
from daskcluster.io.samples import Samples

_UNIT_NAMES = {"kelvin": "K", "celsius": "C", "percent": "%", "metre": "m", "meter": "m"}


def select_features(samples: Samples, wanted: tuple[str, ...]) -> Samples:
    """Keep the named features; a name also stands for all of a list-valued column."""
    from daskcluster.io.formats.columns import find_name

    names = samples.features.names
    picks = []
    if names is None:
        raise InputError("columns= (--columns) needs features with names, and these have none.")
    places = {name: place for place, name in enumerate(names)}
    for name in map(str, wanted):
        if name in places:
            picks.append(places[name])
        else:
            parts = [i for i, other in enumerate(names) if other.startswith(f"{name}[")]
            picks += parts or [places[find_name(name, names)]]
    features = Axes.named_features([names[i] for i in picks])
    return samples.with_features(picks, replace(features, units=samples.features.units))


def plain_unit(unit: str) -> str:
    """Spell the usual ways to write one unit alike."""
    unit = re.sub(r"^(degrees?|deg|°)[ _]?(?=.)|\*\*|\^", "", unit.strip(), flags=re.I)
    unit = re.sub(r"\s*/\s*([a-zA-Z]+)(\d?)", lambda per: f" {per[1]}-{per[2] or 1}", unit)
    return _UNIT_NAMES.get(unit.lower(), unit)


def _check_units(new: Axes, fitted: Axes) -> None:
    for name, unit in fitted.units.items():
        if plain_unit(theirs := new.units.get(name, unit)) != plain_unit(unit):
            raise InputError(
                f"The model was fitted on {name or 'values'} in {unit!r}, but the new ones are in "
                f"{theirs!r}. Convert them, and set their units attribute to match."
            )


def _order_along(dim: str, new: Axes, fitted: Axes) -> np.ndarray:
    """Return where each fitted position along one dimension is in the new data."""
    length, expected = (axes.shape[axes.dims.index(dim)] for axes in (new, fitted))
    if dim in new.coords and dim in fitted.coords:
        ours, theirs = (pd.Index(np.asarray(axes.coords[dim][1])) for axes in (new, fitted))
        if ours.is_unique and theirs.isin(ours).all():
            return ours.get_indexer(theirs)
        # Another period like the fitted one is a fair thing to label; another band is not.
        is_time = calendar_of(new.coords[dim]) is not None
        if (
            is_time
            and length == expected
            and not is_like_period(new.coords[dim], fitted.coords[dim])
        ):
            raise InputError(
                f"The model was fitted on {dim} from {theirs[0]} to {theirs[-1]}, and {ours[0]} to "
                f"{ours[-1]} falls otherwise in the year, week or day. Select a period like it, or "
                "drop that coordinate to go by position."
            )
        close = (
            length == expected
            and ours.dtype.kind == theirs.dtype.kind == "f"
            and np.allclose(ours, theirs, rtol=1e-6, atol=0)
        )
        if not (is_time or close or ours.equals(theirs)):
            raise InputError(
                f"The model was fitted on {dim} = {listed(theirs.tolist(), 6)}, but the new data "
                f"has {listed(ours.tolist(), 6)}. Select or rename them to match."
            )
    if length != expected:
        raise InputError(
            f"The model was fitted with {expected} along {dim!r}, but the new data has {length}."
        )
    return np.arange(length)


def match_features(samples: Samples, fitted: Axes, model_name: str) -> Samples:
    """Reorder features by name where both sides have names, and otherwise go by position."""
    new = samples.features
    _check_units(new, fitted)
    if new.names and fitted.names and new.names != fitted.names:
        samples = select_features(samples, tuple(fitted.names))
    elif new.labelled and fitted.labelled and not (new.names and fitted.names):
        if set(new.dims) != set(fitted.dims):
            raise InputError(
                f"The model's features run over {listed(fitted.dims)}, but those of the new data "
                f"over {listed(new.dims)}. Rename them, or set sample_dims= (--sample-dims)."
            )
        grid = np.arange(samples.shape[1]).reshape(new.shape)
        grid = grid.transpose([new.dims.index(dim) for dim in fitted.dims])
        picks = grid[np.ix_(*(_order_along(dim, new, fitted) for dim in fitted.dims))]
        samples = samples.with_features(picks.ravel(), fitted)
    if samples.shape[1] != math.prod(fitted.shape):
        raise InputError(
            f"X has {samples.shape[1]} features, but {model_name} is expecting "
            f"{math.prod(fitted.shape)} features as input. Give the features it was fitted on."
        )
    return samples
