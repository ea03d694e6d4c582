"""The comparison in Hu, Zhang and Xu (2023): errors in percent, on faces and digits."""

import time
import warnings
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from dask import compute, config, delayed
from harness import main
from public_data import FOLDER, draw_from_classes, load
from threadpoolctl import threadpool_limits

import daskcluster as dc

COLUMNS = ["ORL", "COIL", "Y2", "Y3", "Y5", "Y8", "Y10", "USPS", "MNIST"]
SUBJECTS = COLUMNS[2:7]
FILES = {"ORL": "orl", "COIL": "coil20", "USPS": "usps", "MNIST": "mnist"}
DEFAULT_SEEDS, TUNING_SEEDS = range(11, 21), range(1, 3)
WEIGHTS = {
    "ssc": [{"gamma": 10}, {"gamma": 30}],
    "lsr": [{"alpha": 0.3}, {"alpha": 3}],
    "lrr": [{"alpha": 0.3}, {"alpha": 1}],
    "bdr": [{"alpha": 5}, {"alpha": 50}],
    "srr": [{"gamma": 10}, {"gamma": 30}],
    "dessc": [{"gamma": 10}, {"gamma": 30}],
}
loaded = cache(load)


def draw(column, seed):
    rows, classes = loaded(FILES.get(column, "yaleb_32x32"))
    rng = np.random.default_rng(seed)
    if column in SUBJECTS:
        chosen = np.isin(classes, rng.choice(38, int(column[1:]), replace=False))
        return rows[chosen], classes[chosen]
    return (
        (rows, classes)
        if column in COLUMNS[:2]
        else draw_from_classes(rows, classes, range(10), 100, rng)
    )


def error(rows, classes, **settings):
    model = dc.SubspaceClustering(len(set(classes)), random_state=0, **settings)
    return 100 * dc.metrics.clustering_error(classes, model.fit_predict(rows))


def mean_error(column, seeds, **settings):
    seeds = seeds[:1] if column in COLUMNS[:2] else seeds  # these two sets are used whole
    fits = [delayed(lambda seed: error(*draw(column, seed), **settings))(seed) for seed in seeds]
    with threadpool_limits(1), config.set(scheduler="synchronous"):
        return np.mean(compute(*fits, scheduler="threads"))


def show(title, rows, columns=COLUMNS):
    table = pd.DataFrame(rows, index=columns).T
    print(f"\n{title}\n{table.assign(mean=table.mean(axis=1)).round(1).to_string()}", flush=True)


def dessc():
    show(
        "DESSC, one default, mean of 10 draws",
        {"dessc": [mean_error(c, DEFAULT_SEEDS) for c in COLUMNS]},
    )
    print(f"All 38 Yale B subjects: {error(*loaded('yaleb_32x32')):.1f}")
    print(f"All USPS, one extra eigenvector: {error(*loaded('usps'), n_components=11):.1f}")


def baselines():
    rows = {
        m: [mean_error(c, DEFAULT_SEEDS, method=m) for c in COLUMNS] for m in list(WEIGHTS)[:-1]
    }
    show("Baselines, one default each, mean of 10 draws", rows)


def sequences():
    """Yield each Hopkins sequence, with whether its video was held out from tuning."""
    data = np.load(FOLDER / "hopkins.npz")
    names = sorted({key.rpartition(".")[0] for key in data})
    videos = sorted({name.split("_g")[0] for name in names})
    for name in names:
        yield data[f"{name}.X"], data[f"{name}.y"], videos.index(name.split("_g")[0]) % 2 == 1


def motion():
    for method in ("dessc", "ssc", "lrr", "lsr"):
        start = time.perf_counter()
        errors = [(error(X, y, method=method), len(set(y)), held) for X, y, held in sequences()]
        seconds = (time.perf_counter() - start) / len(errors)
        table = pd.DataFrame(errors, columns=["error", "k", "held_out"])
        means = table.pivot_table("error", "held_out", "k", margins=True).round(1)
        print(f"\n{method}, {seconds:.3f} s a fit\n{means.to_string()}", flush=True)


def robust():
    row = [mean_error(column, DEFAULT_SEEDS, method="ssc", loss="robust") for column in SUBJECTS]
    show("Robust SSC, mean of 10 draws", {"ssc": row}, SUBJECTS)


def tuned():
    """The best of eight settings for each cell, chosen by the true labels: optimistic."""
    columns = [column for column in COLUMNS if column != "COIL"]
    for method, weights in reversed(WEIGHTS.items()):
        grid = [
            {"whiten": w, "n_neighbors": q, **more}
            for w, q, more in product((0, 0.3), (4, 12), weights)
        ]
        row = [
            min(mean_error(c, TUNING_SEEDS, method=method, **point) for point in grid)
            for c in columns
        ]
        show("Tuned on the labels, mean of 2 other draws", {method: row}, columns)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(dessc, baselines, motion, robust, tuned)
