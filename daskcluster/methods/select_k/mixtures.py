"""Choose among Gaussian mixtures by an information criterion."""

from dataclasses import replace

import numpy as np
import pandas as pd

from daskcluster.base.fitting import checkpointed_fit, labelled
from daskcluster.base.method import Solution
from daskcluster.base.preparing import prepare
from daskcluster.base.result import Result
from daskcluster.io.samples import Samples
from daskcluster.methods.mixture.method import GaussianMixtureMethod, warn_of_flaws
from daskcluster.methods.select_k import MIXTURE_CRITERIA
from daskcluster.methods.select_k.choice import Choice, best_place

_CLEAR = 10  # a lead in the criterion, after Kass and Raftery (1995), like the next
_LIKELY = 2


def choose_mixture(
    method: GaussianMixtureMethod, samples: Samples, ks: list[int], criterion: str
) -> Choice:
    settings = {"method": "mixture", "criterion": criterion}
    needs = method.needs(samples, ks)
    for_any_k = method.settings() | {"n_components": None}
    with checkpointed_fit("select_k of mixtures", for_any_k, samples, method) as job:
        if job is not None:
            job.scope = settings | {"k": ks}
        prepared = prepare(samples, method, needs, job)
        fits = dict(zip(ks, method.fit_each(prepared, ks), strict=True))
    columns = {name: [fitted[f"{name}_"] for fitted in fits.values()] for name in MIXTURE_CRITERIA}
    scores = pd.DataFrame(columns, pd.Index(ks, name="k"))
    best_k = ks[best_place(scores, criterion)]
    warn_of_flaws(fits[best_k])
    results = {}
    for k, fitted in fits.items():
        own = replace(method, n_components=k, random_state=prepared.seed, checkpoint=None)
        if k == best_k:
            results[k] = labelled(own, prepared, Solution(fitted, k))
        else:
            results[k] = Result.unlabelled(own, prepared, fitted)
    lags = (scores[criterion] - scores[criterion][best_k]).drop(best_k).sort_values()
    lead = lags.iloc[0] if len(lags) else 0.0
    certainty = "clear" if lead > _CLEAR else "likely" if lead > _LIKELY else "unsure"
    notes = [f"Of the mixtures tried, the one of {best_k} has the least {criterion.upper()}."]
    if len(lags):
        notes.append(f"The next, k = {lags.index[0]}, is {lead:,.1f} behind.")
    if best_k == ks[-1] or 1 < best_k == ks[0]:
        certainty = "unsure"
        notes.append("That is an end of the range, so try a wider one.")
    notes.append("A group that is not Gaussian can take several components.")
    return Choice(
        best_k=best_k,
        results=results,
        scores=scores,
        views=pd.DataFrame({"k": np.empty(0, int), "view_from": [], "view_to": []}),
        view_distance=0.0,
        cloud_ratio=0.0,
        has_structure=best_k > 1,
        settings=settings,
        certainty=certainty,
        other_ks=lags.index[lags <= _CLEAR].tolist()[:3],
        notes=notes,
    )
