"""Label maps, graphs and pictures."""

from typing import Any

import numpy as np
from matplotlib.patches import Patch, Rectangle

from daskcluster.errors import InputError
from daskcluster.io.formats.cf import map_dimensions
from daskcluster.methods.kmeans.quantization import as_image
from daskcluster.plots.style import axis_name, cluster_colors, finish, new_axes

_MOST_CELLS = 1200  # along each side; a screen shows no more
_MOST_IN_LEGEND = 20


def _extent(labels: Any) -> tuple[float, ...] | None:
    """Return the edges of a DataArray whose coordinates are evenly spaced numbers."""
    edges: list[float] = []
    for dim in reversed(getattr(labels, "dims", ())):
        values = np.asarray(labels[dim])
        if dim not in labels.coords or values.dtype.kind not in "iuf" or len(values) < 2:
            return None
        step = (float(values[-1]) - float(values[0])) / (len(values) - 1)
        if not np.allclose(np.diff(values.astype(float)), step, rtol=0.05):
            return None
        edges += [values[0] - step / 2, values[-1] + step / 2]
    return tuple(edges) or None


def label_map(labels: Any, ax: Any = None, *, n_clusters: int | None = None) -> Any:
    """Draw a 2-D array or DataArray of labels, thinned to what a screen can show."""
    if np.ndim(labels) != 2:
        raise InputError(f"The labels have shape {np.shape(labels)}; a map needs two dimensions.")
    ax = new_axes(ax)
    if dims := map_dimensions(getattr(labels, "dims", ()), {}, y_first=True):
        labels = labels.transpose(*dims)
    (height, width) = labels.shape
    cells = np.asarray(labels[:: -(-height // _MOST_CELLS), :: -(-width // _MOST_CELLS)])
    colors = cluster_colors(n_clusters or int(cells.max()) + 1)
    extent = _extent(labels)
    if extent is None:
        ax.imshow(
            colors[cells], extent=(-0.5, width - 0.5, height - 0.5, -0.5), interpolation="nearest"
        )
    else:
        ax.imshow(
            colors[cells],
            extent=extent,
            origin="lower",
            aspect="equal" if dims else "auto",
            interpolation="nearest",
        )
        ax.ticklabel_format(style="plain", useOffset=False)
        ax.set(xlim=sorted(extent[:2]), ylim=sorted(extent[2:]))
    if len(present := np.unique(cells)) <= _MOST_IN_LEGEND:
        present = np.roll(present, -int(present[0] < 0))
        keys = [Patch(color=colors[i], label=str(i) if i >= 0 else "left out") for i in present]
        ax.legend(
            handles=keys, title="cluster", loc="upper left", bbox_to_anchor=(1, 1), frameon=False
        )
    y_name, x_name = (
        axis_name(dim, "index" if extent is None else labels[dim].attrs.get("units"))
        for dim in getattr(labels, "dims", "yx")
    )
    return finish(ax, "Labels", x_name, y_name)


def affinity(model: Any, ax: Any = None) -> Any:
    """Draw a subspace model's graph with rows sorted by cluster; clean clusters are blocks."""
    if not hasattr(model, "affinity_"):
        raise InputError("Only a SubspaceClustering that was just fitted holds an affinity.")
    ax = new_axes(ax, size=(6, 5.2))
    labels = model.landmark_labels_
    links = model.affinity_.tocoo()
    places = np.argsort(np.argsort(labels, kind="stable"))
    n_rows = len(labels)
    side = min(n_rows, 200)
    cells = np.zeros((side, side))
    np.add.at(
        cells, (places[links.row] * side // n_rows, places[links.col] * side // n_rows), links.data
    )
    top = np.quantile(cells[cells > 0], 0.9) if links.nnz else 1
    shown = ax.imshow(
        cells, cmap="Greys", vmax=top, extent=(0, n_rows, n_rows, 0), interpolation="nearest"
    )
    ax.figure.colorbar(shown, ax=ax, label="link weight", extend="max")
    sizes = np.bincount(labels)
    colors = cluster_colors(model.n_clusters)
    for start, size, color in zip(sizes.cumsum() - sizes, sizes.tolist(), colors, strict=False):
        ax.add_patch(Rectangle((start, start), size, size, fill=False, edgecolor=color))
    inside = links.data[labels[links.row] == labels[links.col]].sum() / max(links.data.sum(), 1e-30)
    return finish(
        ax,
        f"Affinity: {inside:.1%} of the weight is within clusters",
        "rows, by cluster",
        "rows, by cluster",
    )


def before_after(original: Any, quantized: Any, axes: Any = None) -> Any:
    """Show a picture beside what `quantize` made of it."""
    before = as_image(original).convert("RGBA")
    after = as_image(quantized).convert("RGBA")
    axes = new_axes(axes, 2, (10, min(5 * before.height / before.width, 8) + 0.5))
    n_colors = len(after.getcolors(after.width * after.height) or ())
    for ax, image, title in zip(
        axes, (before, after), ("Original", f"{n_colors:,} colours"), strict=True
    ):
        step = -(-max(image.size) // _MOST_CELLS)
        ax.imshow(np.asarray(image)[::step, ::step])
        finish(ax, title).set_axis_off()
    return axes
