"""The comparison in Li and Xue (2016). Max-margin methods get a Gaussian kernel with noise 0.1.

Kernel k-means gets the clean kernel. Clip, Flip and Shift start from it on the noisy one.
"""

import warnings
from functools import cache
from itertools import combinations, product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from harness import main
from public_data import draw_from_classes, load
from sklearn.datasets import load_digits
from sklearn.preprocessing import scale

import daskcluster as dc

METHODS = ["kkm", "clip", "flip", "shift", "ikmmc"]
WIDTHS, CS = (0.5, 0.85, 1.4), (1, 10, 100)  # times the median distance; C = c / e1


def data_sets():
    for name in ("ionosphere", "wdbc", "diabetis", "image"):
        rows, classes = load(name)
        picks = np.sort(np.random.default_rng(0).permutation(len(rows))[:1000])
        yield name, scale(rows)[picks], classes[picks]
    rows, classes = load("dna")
    yield "dna", rows[classes < 2], classes[classes < 2]
    rows, digits = load_digits(return_X_y=True)
    for pair in ((3, 8), (1, 7), (2, 7), (8, 9)):
        yield f"{pair[0]} v {pair[1]}", rows[np.isin(digits, pair)], digits[np.isin(digits, pair)]


def scores(method, rows, classes, seed, sigma=None, c="auto"):
    """Return the error and the Rand index, in percent."""
    if method == "kkm":
        model = dc.KernelKMeans(sigma=sigma, random_state=seed)
    else:
        init = "search" if method == "ikmmc" else "kernel-kmeans"
        model = dc.MaxMarginClustering(
            method=method, init=init, noise=0.1, sigma=sigma, c=c, random_state=seed
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            labels = model.fit_predict(rows)
    except dc.InputError:  # everything in one cluster
        labels = np.zeros(len(rows), int)
    found = dc.metrics.external_scores(classes, labels)
    return 100 * found["clustering_error"], 100 * found["rand"]


def show(title, table):
    cells = {
        name: {method: "{:.1f} ({:.1f})".format(*pair) for method, pair in row.items()}
        for name, row in table.items()
    }
    print(f"\n{title}: error % (Rand index %)\n{pd.DataFrame(cells).T}", flush=True)


def defaults():
    table = {
        name: {
            m: np.mean([scores(m, rows, classes, seed) for seed in range(5)], axis=0)
            for m in METHODS
        }
        for name, rows, classes in data_sets()
    }
    show("Defaults, mean of 5 seeds", table)


def pairs():
    for name in ("usps", "mnist"):
        everything, rng, errors = load(name), np.random.default_rng(0), []
        for pair, seed in product(combinations(range(10), 2), range(3)):
            rows, classes = draw_from_classes(*everything, pair, 250, rng)
            errors.append([scores(method, rows, classes, seed)[0] for method in ("kkm", "ikmmc")])
        kkm, ours = np.mean(errors, axis=0)
        print(f"All 45 {name} pairs x 3: {ours:.2f}% against {kkm:.2f}%, {ours / kkm - 1:+.0%}")


def tuned():
    """The best point of one grid, chosen by the true labels: optimistic. One seed."""
    figure, (by_width, by_c) = plt.subplots(
        1, 2, figsize=(10, 4), layout="constrained", sharey=True
    )
    table = {}
    for name, rows, classes in data_sets():
        median = dc.KernelKMeans(n_init=1).fit(rows).kernels_[0]["sigma"] / 0.85
        at = cache(
            lambda method, width, c, data=(rows, classes), unit=median: scores(
                method, *data, 0, width * unit, c
            )
        )
        table[name] = {
            method: min(
                at(method, width, c)
                for width, c in product(WIDTHS, CS[:1] if method == "kkm" else CS)
            )
            for method in METHODS
        }
        by_width.plot(WIDTHS, [at("ikmmc", width, 10)[0] for width in WIDTHS], marker="o")
        by_c.plot(CS, [at("ikmmc", 0.85, c)[0] for c in CS], marker="o", label=name)
    show("Tuned on the labels", table)
    by_width.set(xlabel="sigma / median distance, at c = 10", ylabel="IKMMC error, %")
    by_c.set(xlabel="c = C x top eigenvalue, at sigma = 0.85 x median", xscale="log")
    figure.legend(loc="outside right")
    figure.savefig("max_margin_errors.png")
    print("Plotted error against sigma and C in max_margin_errors.png")


if __name__ == "__main__":
    main(defaults, pairs, tuned)
