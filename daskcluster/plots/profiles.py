"""What the centres are like: curves or maps on a cube's own axes, and otherwise effect sizes."""

from typing import Any

import numpy as np

from daskcluster.base.describing import center_effects
from daskcluster.base.result import Result
from daskcluster.errors import InputError
from daskcluster.io.formats.cf import map_dimensions
from daskcluster.io.periods import calendar_of
from daskcluster.plots.style import (
    INK,
    LEFT_OUT,
    axis_name,
    cluster_colors,
    finish,
    new_axes,
    plain,
    whole_ticks,
)

MOST_CLUSTERS = 100
_MOST_CURVES = 18
_MOST_MAPS = 15
_MAPS_ACROSS = 3
_MOST_PANELS = 4  # variables
_MOST_FEATURES = 30
_FULL_COLOR = 2.0  # standard deviations


def effects_size(n_clusters: int, n_features: int) -> tuple[float, float]:
    return min(4 + 0.6 * n_features, 11), min(2.2 + 0.35 * n_clusters, 9)


def draw_effects(effects: np.ndarray, names: list[str], ax: Any, title: str) -> Any:
    """Draw (k, n) effect sizes on one fixed scale; of many features, the most telling."""
    effects = effects[:MOST_CLUSTERS]
    picks = np.arange(len(names))
    if len(names) > _MOST_FEATURES:
        # Each cluster in turn names its strongest feature, so that none goes without.
        by_rank = np.argsort(-np.nan_to_num(np.abs(effects)), axis=1)[:, :_MOST_FEATURES].T.ravel()
        picks = np.array(list(dict.fromkeys(by_rank))[:_MOST_FEATURES])
        picks = picks[
            np.argsort(np.nan_to_num(np.abs(effects[:, picks])).argmax(axis=0), kind="stable")
        ]
        title += f" ({len(picks)} of {len(names):,} features)"
    shown = effects[:, picks]
    image = ax.imshow(
        shown,
        cmap="RdBu_r",
        vmin=-_FULL_COLOR,
        vmax=_FULL_COLOR,
        aspect="auto",
        interpolation="nearest",
    )
    ax.figure.colorbar(image, ax=ax, extend="both", label="standard deviations from the mean")
    for (row, column), value in np.ndenumerate(shown) if max(shown.shape) <= 16 else ():
        color = "white" if abs(value) > 0.6 * _FULL_COLOR else INK
        text = "" if np.isnan(value) else f"{value:+z.1f}"
        ax.text(column, row, text, ha="center", va="center", color=color, fontsize=9)
    labels = [plain(names[i]) for i in picks]
    ax.set_xticks(range(len(picks)), labels, rotation=35, ha="right", rotation_mode="anchor")
    whole_ticks(ax.yaxis)
    return finish(ax, title, "", "cluster")


def _positions(cube: Any, dim: str) -> np.ndarray | None:
    """Return what Matplotlib can place along an axis; dates of other calendars become years."""
    values = cube[dim].values
    if values.dtype.kind in "iufM":
        return values
    calendar = calendar_of(((dim,), values, {})) if values.dtype.kind == "O" else None
    return calendar and calendar[1]


def _split(ax: Any, n_rows: int, n_columns: int, n_used: int) -> list[Any]:
    if n_used == 1:
        return [ax]
    figure = ax.figure
    grid = ax.get_subplotspec().subgridspec(n_rows, n_columns)
    ax.remove()
    return [figure.add_subplot(grid[place]) for place in range(n_used)]


def _variables(result: Result) -> dict[str, Any]:
    """Return the centres of each variable, under its name and unit."""
    features = result.features
    cube = features.wrap_centers(result.centers)
    cube = cube.squeeze(set(features.dims) - {"variable", *_own_dims(result)})
    if "variable" not in cube.dims:
        name = next(iter(result.input_notes.get("variables", ())), "value")
        return {axis_name(name, features.units.get("")): cube}
    names = cube["variable"].values[:_MOST_PANELS].tolist()
    return {axis_name(name, features.units.get(name)): cube.sel(variable=name) for name in names}


def _own_dims(result: Result) -> list[str]:
    """Return those to draw along. Files often keep one of length 1, such as a pressure level."""
    sizes = zip(result.features.dims, result.features.shape, strict=True)
    return [dim for dim, size in sizes if dim != "variable" and size > 1]


def layout_of(result: Result) -> tuple[str, tuple[float, float]]:
    """Return "curves", "maps" or "effects", and a size in inches that suits them."""
    features = result.features
    dims = _own_dims(result)
    n_clusters = len(result.sizes)
    if features.labelled and not features.stacked:
        variables = _variables(result)
        cube = next(iter(variables.values()))
        are_axes = all(_positions(cube, dim) is not None for dim in dims)
        if are_axes and len(dims) == 1 and dims[0] in cube.coords and n_clusters <= _MOST_CURVES:
            return "curves", (10, 1.5 + 2.5 * len(variables))
        if are_axes and len(dims) == 2 and n_clusters <= _MOST_MAPS:
            return "maps", (11, 0.5 + 2.6 * -(-(n_clusters + 1) // _MAPS_ACROSS))
    return "effects", effects_size(n_clusters, result.n_features)


def _curves(result: Result, ax: Any) -> Any:
    (dim,) = _own_dims(result)
    variables = _variables(result)
    axes = _split(ax, len(variables), 1, len(variables))
    for ax, (name, cube) in zip(axes, variables.items(), strict=True):
        for cluster, color in enumerate(cluster_colors(len(cube))[:-1]):
            ax.plot(_positions(cube, dim), cube[cluster], color=color, label=cluster)
        finish(ax, "Centres" * (ax is axes[0]), axis_name(dim, cube[dim].attrs.get("units")), name)
    axes[0].legend(title="cluster", loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return axes[0] if len(axes) == 1 else axes


def _maps(result: Result, ax: Any) -> Any:
    """Centres of a field differ far less than its places do, so each is shown less their mean."""
    name, cube = next(iter(_variables(result).items()))
    dims = tuple(_own_dims(result))
    y, x = map_dimensions(dims, {dim: cube[dim].attrs for dim in dims}, y_first=True) or dims
    fields = cube.transpose("cluster", y, x).values
    overall = np.average(fields, 0, result.sizes)
    reach = np.nanmax(np.abs(fields - overall)) or 1
    axes = _split(ax, -(-(len(fields) + 1) // _MAPS_ACROSS), _MAPS_ACROSS, len(fields) + 1)
    grid = _positions(cube, x), _positions(cube, y)
    mean = axes[0].pcolormesh(*grid, overall, rasterized=True)
    axes[0].figure.colorbar(mean, ax=axes[0], label=name)
    for ax, field in zip(axes[1:], fields - overall, strict=True):
        gap = ax.pcolormesh(*grid, field, cmap="RdBu_r", vmin=-reach, vmax=reach, rasterized=True)
        ax.figure.colorbar(gap, ax=ax, label=name)
    titles = [
        "Mean of all",
        *(f"Centre {cluster}, less that mean" for cluster in range(len(fields))),
    ]
    for ax, title in zip(axes, titles, strict=True):
        ax.set_facecolor(LEFT_OUT)
        ax.yaxis.set_inverted(y not in cube.coords)  # a picture's rows count from the top
        finish(ax, title, *(axis_name(dim, cube[dim].attrs.get("units")) for dim in (x, y)))
    return axes


def centers(model: Any, ax: Any = None) -> Any:
    """Draw a cube's centres as curves or maps, and others as a heat map of effect sizes.

    Where that takes several axes, they share the place of `ax` and are returned as a list.
    """
    result = Result.of(model)
    if result.centers is None:
        raise InputError(f"{result.method.name} has no centres to draw.")
    kind, size = layout_of(result)
    ax = new_axes(ax, size=size)
    if kind != "effects":
        return (_curves if kind == "curves" else _maps)(result, ax)
    effects = center_effects(result)[1]
    return draw_effects(effects, result.features.feature_names(), ax, "Centres, feature by feature")
