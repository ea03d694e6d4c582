"""Keep one or two columns of a table from deciding a clustering by accident."""

import re

import numpy as np

from daskcluster.compute.summary import Summary
from daskcluster.errors import InputError, warn
from daskcluster.io.options import listed, spelled
from daskcluster.io.samples import Samples

_PART_OF_A_VECTOR = re.compile(r".*\[\d+\]")  # all of whose parts share a unit
_DROWNS = 0.98  # a share of the variance
_DROWNS_ONE = 0.999  # two columns alone are most often coordinates, of any aspect


def drowning_columns(variances: np.ndarray) -> list[int]:
    """Return the one or two columns beside which the others have no say, if there are such."""
    order = np.argsort(-variances, kind="stable")[: np.count_nonzero(variances)].tolist()
    ranked = variances[order]
    if len(order) < 2:
        return []
    by_one = ranked[0] >= (_DROWNS if len(order) > 2 else _DROWNS_ONE) * ranked.sum()
    # Two that drown only a third pass, as the x and y of flat ground do beside its height.
    leading = ranked[1] if by_one else ranked[:2].sum()
    by_two = len(order) > 3 and leading >= _DROWNS * (leading + ranked[2:].sum())
    return order[: 2 if by_two else int(by_one)]


def check_columns(samples: Samples, summary: Summary, cosine: bool) -> None:
    """For a fit that was told neither which columns to use nor whether to standardise them."""
    if samples.unchosen is None:
        return
    amounts = np.where(summary.high > summary.low, summary.variance, 0)
    if cosine:  # the rows are then of unit length, and the longest part sets their direction
        amounts = amounts + summary.mean**2
    names = samples.features.names or list(map(str, range(samples.shape[1])))
    found = drowning_columns(amounts)
    if not found or any(_PART_OF_A_VECTOR.fullmatch(names[column]) for column in found):
        return
    shares = amounts / amounts.sum()
    culprits = " and ".join(f"{names[i]!r} ({min(shares[i], 0.9999):.2%})" for i in found)
    holds, them = ("holds", "it") if len(found) == 1 else ("hold", "them")
    whole = "rows' length" if cosine else "variance"
    rest = listed([name for column, name in enumerate(names) if column not in found], most=5)
    message = (
        f"{culprits} {holds} nearly all of the {whole}, so {rest} would have no say. Give every "
        f"column an equal say with standardize=True (--standardize), leave {them} out with "
        f"{spelled('columns')}, or keep these units with standardize=False (--no-standardize)."
    )
    if samples.unchosen == "file":
        raise InputError(message)
    warn(message)
