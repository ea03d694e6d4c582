"""One restart's way from the rows to thousands of centres. Every step is kept in the journal."""

from functools import partial

from daskcluster.base.preparing import Prepared
from daskcluster.compute.draws import Purpose, generator
from daskcluster.engine.journal import once
from daskcluster.engine.progress import logger
from daskcluster.methods.kmeans.lloyd import Restart, Run, Stop, centers_of
from daskcluster.methods.kmeans.many.mending import mend, mended
from daskcluster.methods.kmeans.many.settling import settle
from daskcluster.methods.kmeans.many.splitting import (
    drawn_rows,
    find_groups,
    labels_of_input,
    solve_groups,
)

_SLACK = 20  # times `tol`. Gains shrink slowly here, and a pass over all rows is dear.


def search_many(
    prepared: Prepared, n_clusters: int, restart: int, *, max_iter: int, tol: float
) -> Run | Restart:
    """Return a finished restart, or a run that has yet to meet the rows that were not drawn."""
    name = f"{n_clusters}-{restart}"
    groups = once(f"groups-{name}", partial(find_groups, prepared, n_clusters, restart))
    drawn = drawn_rows(prepared, groups)
    logger.info("solving %d groups, on %s rows", len(groups.sizes), f"{groups.n_drawn:,}")
    rows = prepared.dataset if groups.are_whole else drawn
    draws = partial(generator, prepared.seed, Purpose.TRIALS, n_clusters, restart)
    state = mended(
        f"mending-{name}",
        start=partial(solve_groups, prepared, drawn, groups, restart),
        take_round=lambda state: mend(rows, prepared.frame, state, draws(len(state.errors))),
        is_done=lambda state: len(state.errors) >= max_iter or state.has_settled(_SLACK * tol),
    )
    stop = Stop(max_iter, gain=_SLACK * tol * state.errors[-1])
    run = Run(centers_of(state.draft.means, prepared.frame), stop, (n_clusters, restart))
    if not groups.are_whole:
        return run
    partition, labels = once(f"settled-{name}", partial(settle, prepared, state.draft))
    run.centers = partition.centers
    run.n_iter = len(state.errors)
    run.converged = state.has_settled(_SLACK * tol)
    return Restart(run, partition, labels_of_input(prepared, state.draft.numbers, labels))
