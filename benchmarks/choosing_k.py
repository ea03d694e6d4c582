"""How often each way of choosing k is right, on sets that k-means can represent."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from harness import US, main
from k_families import CLOUDS, HELD_OUT, TUNED, one_cloud
from public_data import FOLDER
from sklearn.metrics import adjusted_rand_score

import daskcluster as dc

SEEDS = range(100, 112)  # defaults were tuned on seeds below 40
_GAP_ROWS, _GAP_REFERENCES = 2000, 5


class Case(NamedTuple):
    name: str
    rows: Any
    groups: Any  # -1 for noise

    @property
    def true_k(self):
        return int(self.groups.max()) + 1

    @property
    def ks(self):
        if self.true_k > 60:
            return [1, *range(10, self.true_k - 5, 10), *range(self.true_k - 5, self.true_k + 6)]
        return range(1, max(20, self.true_k + 10) + 1)

    def suits_kmeans(self):
        labels = dc.KMeans(self.true_k, n_init=3, random_state=0).fit_predict(self.rows)
        return adjusted_rand_score(self.groups[self.groups >= 0], labels[self.groups >= 0]) >= 0.7


def public_cases(folder=FOLDER):
    for path in sorted(folder.rglob("*.npz")):
        if {"X", "y"} <= set(arrays := np.load(path)):
            yield Case(path.stem, arrays["X"], arrays["y"])


def generated_cases(families, seeds=SEEDS):
    return (Case(name, *family.draw(seed)) for name, family in families.items() for seed in seeds)


def picks(case):
    """Return the k of each criterion, from the same fits."""
    choice = dc.select_k(case.rows, case.ks, random_state=0)
    others = {name: choice.scores[name].idxmax() for name in ("silhouette", "calinski_harabasz")}
    return {US: choice.best_k, **others}, choice


def by_gap_statistic(rows, ks):
    """Tibshirani et al. 2001, with uniform references in the box of the principal axes."""
    rng = np.random.default_rng(0)
    rows = rng.permutation(rows)[: max(_GAP_ROWS, 40 * max(ks))].astype(np.float64)
    rows = (rows - rows.mean(axis=0)) @ np.linalg.eigh(np.atleast_2d(np.cov(rows.T)))[1]

    def log_sse(points):
        fits = (dc.KMeans(k, init="k-means++", random_state=0).fit(points) for k in ks)
        return np.log([max(fit.inertia_, 1e-300) for fit in fits])

    box = rows.min(axis=0), rows.max(axis=0), rows.shape
    references = np.array([log_sse(rng.uniform(*box)) for _ in range(_GAP_REFERENCES)])
    gaps = references.mean(axis=0) - log_sse(rows)
    errors = references.std(axis=0) * np.sqrt(1 + 1 / _GAP_REFERENCES)
    return ks[np.append(gaps[:-1] >= (gaps - errors)[1:], True).argmax()]


def score(title, cases):
    right, said, missed = Counter(), Counter(), Counter()
    for case in filter(Case.suits_kmeans, cases):
        chosen, choice = picks(case)
        chosen["gap statistic"] = by_gap_statistic(case.rows, case.ks)
        right.update({name: int(k == case.true_k) for name, k in chosen.items()})
        said[choice.certainty, chosen[US] == case.true_k] += 1
        missed[case.name] += chosen[US] != case.true_k
    shares = ", ".join(f"{name} {n / said.total():.0%}" for name, n in right.items())
    print(f"{title}, {said.total()} sets: {shares}; we miss {dict(+missed)}")
    for word in ("clear", "likely", "unsure"):
        print(f"    {word}: {said[word, True]} right, {said[word, False]} wrong", flush=True)


def public():
    score("Public", public_cases())


def tuned():
    score("Tuned families", generated_cases(TUNED))


def held_out():
    score("Held-out families", generated_cases(HELD_OUT))


def is_called_one_cloud(name, seed):
    metric = "cosine" if name == "directions" else "euclidean"
    return (
        dc.select_k(one_cloud(name, seed), range(1, 21), metric=metric, random_state=0).best_k == 1
    )


def clouds():
    for name in CLOUDS:
        n_right = sum(is_called_one_cloud(name, seed) for seed in range(100, 140))
        print(f"{name}: {n_right} of 40 are called one cloud", flush=True)


if __name__ == "__main__":
    main(public, tuned, held_out, clouds)
