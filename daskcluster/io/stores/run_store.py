"""A fitted model, and optionally its labels and scores, as a Zarr group that xarray opens."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr
import zarr

from daskcluster.errors import InputError
from daskcluster.io.axes import Axes
from daskcluster.io.formats.checked_store import open_node
from daskcluster.io.formats.zarr_reading import open_dataset
from daskcluster.io.origin import paths_read
from daskcluster.io.paths import AnyPath, public
from daskcluster.io.stores.publishing import Resumable
from daskcluster.io.stores.stored_axes import (
    coordinates_attribute,
    describe_axes,
    restore_axes,
    stored_dims,
)
from daskcluster.io.stores.zarr_writing import FORMAT_VERSION, new_store, write_variables

_LIBRARIES = ("numpy", "numba", "dask", "zarr")
_SETTING = "setting_"
FINDINGS = ("has_structure", "certainty", "other_ks", "stray_clusters", "notes")
_LARGEST = 1e300  # JSON has no infinity


def _plain(value: Any) -> Any:
    """Return a value with NumPy's numbers as Python's, at any depth."""
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return value.item() if isinstance(value, np.generic) else value


def _describe_model(model: Any) -> xr.Dataset:
    dataset, settings = xr.Dataset(), {}
    for attribute, (name, dims) in model._stored_arrays.items():
        if hasattr(model, attribute):
            dataset[name] = dims, getattr(model, attribute)
    if any(callable(kernel["kernel"]) for kernel in getattr(model, "kernels_", ())):
        raise InputError(
            "A model whose kernel is a function cannot be stored, since stores hold no code. "
            'Fit with kernel="precomputed" on that function\'s kernel_matrix instead.'
        )
    for name, value in model._settings().items():
        if np.ndim(value) == 2:
            dataset[_SETTING + name] = ("cluster", "feature"), np.asarray(value, np.float64)
        else:
            settings[name] = _plain(value)
    if not isinstance(settings["random_state"], int | None):  # a generator cannot be stored
        settings["random_state"] = model.seed_
    return dataset.assign_attrs(
        {name.rstrip("_"): _plain(getattr(model, name)) for name in model._stored_values},
        estimator=model._method().__name__,
        settings=settings,
        reading=model._reading,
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
        cloud_ratio=min(choice.cloud_ratio, _LARGEST),
        **{name: getattr(choice, name) for name in FINDINGS},
        selection={name: _plain(value) for name, value in selection.items()},
    )


def write_run(
    path: AnyPath,
    model: Any,
    labelling: tuple[Any, Axes] | None = None,
    choice: Any = None,
    *,
    overwrite: bool,
    job: Resumable | None = None,
) -> None:
    """`labelling` is a flat array of labels, with the axes that they belong on."""
    dataset = _describe_model(model)
    if choice is not None:
        dataset = dataset.merge(_describe_choice(choice), combine_attrs="no_conflicts")
    attrs, taken = (
        dict(dataset.attrs),
        {"labels", *map(str, dataset.variables), *map(str, dataset.dims)},
    )
    attrs["features"], coords = describe_axes(model._features, taken - {"feature"})
    variables = {str(name): variable for name, variable in dataset.variables.items()}
    for name, variable in variables.items():
        if variable.dims[-1] == "feature":
            dims = variable.dims[:-1] + stored_dims(attrs["features"])
            cube = model._features.unflatten_columns(variable.values)
            variables[name] = xr.Variable(dims, cube, coordinates_attribute(coords))
    if labelling is not None:
        labels, rows = labelling
        attrs["rows"], row_coords = describe_axes(
            rows, taken | set(attrs["features"]["stored_names"].values())
        )
        marks = coordinates_attribute(row_coords)
        variables["labels"] = xr.Variable(stored_dims(attrs["rows"]), rows.unflatten(labels), marks)
        coords |= row_coords
    with new_store(path, overwrite, job) as group:
        write_variables(group, variables | coords, "write-labels")
        group.attrs.update(attrs)


@contextmanager
def _opened_run(path: AnyPath) -> Iterator[zarr.Group]:
    try:
        yield _whole_run(open_node(path), public(path))
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"The metadata of {public(path)} is damaged ({type(error).__name__}: {error}). Copy or "
            "write it again."
        ) from None


def _whole_run(group: Any, path: str) -> zarr.Group:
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


def read_run(path: AnyPath, class_named: Callable[[str], Any]) -> Any:
    with _opened_run(path) as group:
        model = _read_model(group, class_named)
        model._facts(), model._labeller()  # these fail now, rather than later, if a part is lacking
    model._inputs = paths_read(path)
    return model


def _read_model(group: zarr.Group, class_named: Callable[[str], Any]) -> Any:
    attrs: dict[str, Any] = dict(group.attrs)
    kind = class_named(attrs["estimator"])
    dataset = open_dataset(dict(group.arrays()), fill_absent=False)
    features = restore_axes(attrs["features"], dataset, eager=True)

    def read(name: str) -> np.ndarray:
        values = dataset[name].compute(scheduler="synchronous").values
        if dataset[name].dims[-len(features.dims) :] == stored_dims(attrs["features"]):
            return values.reshape(*values.shape[: -len(features.dims)], -1)
        return values

    names = list(map(str, dataset.variables))
    given = {name.removeprefix(_SETTING): read(name) for name in names if name.startswith(_SETTING)}
    model = kind(**attrs["settings"], **given)
    model._set_features(features, attrs["reading"])
    for attribute, (name, _) in model._stored_arrays.items():
        if name in names:
            setattr(model, attribute, read(name))
    for attribute in model._stored_values:
        setattr(model, attribute, attrs[attribute.rstrip("_")])
    if "labels" in names:
        rows = restore_axes(attrs["rows"], dataset)
        rows = replace(rows, labelled=rows.labelled or bool(rows.coords))
        model._labelling = dataset["labels"].data.reshape(-1), rows
    return model


def read_evidence(path: AnyPath, criteria: list[str]) -> dict[str, Any] | None:
    """Return the fields of the `Choice` in a store, but for its models; or None if it has none."""
    with _opened_run(path) as group:
        return _read_evidence(group, criteria)


def _read_evidence(group: zarr.Group, criteria: list[str]) -> dict[str, Any] | None:
    attrs: dict[str, Any] = dict(group.attrs)
    if "selection" not in attrs:
        return None
    dataset, settings = (
        open_dataset(dict(group.arrays()), fill_absent=False),
        dict(attrs["selection"]),
    )
    return {
        "best_k": attrs["best_k"],
        "scores": dataset[criteria].to_dataframe(),
        "views": dataset[["view_k", "view_from", "view_to"]]
        .to_dataframe()
        .rename(columns={"view_k": "k"}),
        "view_distance": settings.pop("view_distance"),
        "cloud_ratio": attrs["cloud_ratio"] if attrs["cloud_ratio"] < _LARGEST else np.inf,
        **{name: attrs[name] for name in FINDINGS if name in attrs},
        "settings": settings,
    }


def read_provenance(path: AnyPath) -> dict[str, Any]:
    """Return what a store says of how it was made, for people to read."""
    with _opened_run(path) as group:
        return _describe_making(dict(group.attrs))


def _describe_making(attrs: dict[str, Any]) -> dict[str, Any]:
    versions = {"daskcluster": attrs["daskcluster_version"]} | attrs["library_versions"]
    groups = {
        "Settings": attrs["settings"],
        "Choice of k": attrs.get("selection"),
        "Reading": attrs["reading"],
    }
    facts = {
        name: ", ".join(f"{key}={value!r}" for key, value in group.items() if value is not None)
        for name, group in groups.items()
        if group
    }
    return facts | {
        "Seed": attrs["seed"],
        "Input fingerprint": attrs["fingerprint"],
        "Versions": ", ".join(f"{name} {number}" for name, number in versions.items()),
    }
