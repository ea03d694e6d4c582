"""A fitted model, and optionally its labels and scores, as a Zarr group that xarray opens."""

from collections.abc import Mapping
from importlib.metadata import version
from os import PathLike
from typing import Any

import numpy as np
import xarray as xr
import zarr

from daskcluster.errors import InputError
from daskcluster.io.checked_store import CheckedArray, open_node
from daskcluster.io.zarr_reading import lazy_array
from daskcluster.io.zarr_writing import FORMAT_VERSION, write_store

_LIBRARIES = ("numpy", "numba", "dask", "zarr")
_SETTING = "setting_"


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _describe_model(model: Any) -> xr.Dataset:
    dataset, settings = xr.Dataset(), {}
    for attribute, (name, dims) in model._stored_arrays.items():
        if hasattr(model, attribute):
            dataset[name] = dims, getattr(model, attribute)
    for name, value in model.get_params().items():
        if np.ndim(value) == 2:
            dataset[_SETTING + name] = ("cluster", "feature"), np.asarray(value, np.float64)
        else:
            settings[name] = _plain(value)
    if not isinstance(settings["random_state"], int | None):  # a generator cannot be stored
        settings["random_state"] = model.seed_
    return dataset.assign_attrs(
        {name.rstrip("_"): _plain(getattr(model, name)) for name in model._stored_values},
        estimator=type(model).__name__,
        settings=settings,
        library_versions={library: version(library) for library in _LIBRARIES},
    )


def _describe_choice(choice: Any) -> xr.Dataset:
    scores = choice.scores.to_xarray()
    views = {
        name if name != "k" else "view_k": ("view", column.to_numpy())
        for name, column in choice.views.items()
    }
    selection = choice.settings | {"view_distance": choice.view_distance}
    return scores.assign(views).assign_attrs(
        best_k=choice.best_k,
        has_structure=choice.has_structure,
        notes=choice.notes,
        selection={name: _plain(value) for name, value in selection.items()},
    )


def write_run(
    path: str | PathLike[str],
    model: Any,
    labels: Any = None,
    choice: Any = None,
    *,
    overwrite: bool,
) -> None:
    dataset = _describe_model(model)
    if choice is not None:
        dataset = dataset.merge(_describe_choice(choice), combine_attrs="no_conflicts")
    if labels is not None:
        dataset["labels"] = ("sample",), labels
    write_store(path, dataset, overwrite)


def _open_run(path: str | PathLike[str]) -> zarr.Group:
    group = open_node(path)
    if not isinstance(group, zarr.Group) or "estimator" not in group.attrs:
        raise InputError(f"{path} holds no model. Give a run store, or a path from model.save.")
    attrs: Mapping[str, Any] = group.attrs
    if not attrs.get("complete"):
        raise InputError(f"{path} was never finished. Run the job that wrote it again.")
    if attrs["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {attrs['format_version']}, from daskcluster "
            f"{attrs['daskcluster_version']}. Upgrade daskcluster to open it."
        )
    return group


def read_run(path: str | PathLike[str], estimators: Mapping[str, Any]) -> Any:
    """Rebuild the model in a store; `estimators` gives the class for each name."""
    group = _open_run(path)
    attrs: dict[str, Any] = dict(group.attrs)
    arrays = dict(group.arrays())
    if attrs["estimator"] not in estimators:
        raise InputError(
            f"{path} holds an unknown model, {attrs['estimator']}. Upgrade daskcluster."
        )

    def read(name: str) -> np.ndarray:
        return CheckedArray(arrays[name], fill_absent=False)[(slice(None),) * arrays[name].ndim]

    given = {
        name.removeprefix(_SETTING): read(name) for name in arrays if name.startswith(_SETTING)
    }
    model = estimators[attrs["estimator"]](**attrs["settings"], **given)
    for attribute, (name, _) in model._stored_arrays.items():
        if name in arrays:
            setattr(model, attribute, read(name))
    for attribute in model._stored_values:
        setattr(model, attribute, attrs[attribute.rstrip("_")])
    if "labels" in arrays:
        model.labels_ = lazy_array(arrays["labels"])
    return model
