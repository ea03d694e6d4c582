"""What all plots share: one colour for each cluster, and plain axes."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.ticker import MaxNLocator

ACCENT = "#d9480f"
INK = "#343a40"
LEFT_OUT = "#dee2e6"


def cluster_colors(n_clusters: int) -> np.ndarray:
    """Return (n_clusters + 1, 4) colours; the last is for label -1."""
    # Grey is kept for rows that are left out.
    paired = [color for i, color in enumerate(mpl.colormaps["tab20"](range(20))) if i // 2 != 7]
    if n_clusters <= len(paired):
        colors = np.array(paired[::2] + paired[1::2])[:n_clusters]
    else:  # golden-ratio steps keep neighbouring numbers apart
        colors = mpl.colormaps["turbo"](0.05 + 0.9 * (np.arange(n_clusters) * 0.618034 % 1))
    return np.vstack([colors, mpl.colors.to_rgba(LEFT_OUT)])


def new_axes(
    given: Any, n_columns: int = 1, size: tuple[float, float] = (6.4, 4.6), n_rows: int = 1
) -> Any:
    if given is not None:
        return given
    import matplotlib.pyplot as plt

    return plt.subplots(n_rows, n_columns, figsize=size, layout="constrained")[1]


def plain(text: Any) -> str:
    """Keep Matplotlib from reading a name as mathematics, and a long one from crowding out."""
    text = str(text)
    return (text if len(text) <= 32 else text[:31] + "…").replace("$", r"\$")


def axis_name(name: str, unit: Any) -> str:
    return plain(name) + (f" ({plain(unit)})" if unit else "")


def finish(ax: Any, title: str, x_name: str = "", y_name: str = "") -> Any:
    ax.set_title(title, loc="left", fontsize=11)
    ax.set(xlabel=x_name, ylabel=y_name)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def whole_ticks(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator(nbins="auto", integer=True, min_n_ticks=1))
