"""Small jobs, where fixed costs decide."""

import statistics
import subprocess
import sys
import tempfile
import timeit
from functools import partial

import numpy as np
import pandas as pd
import sklearn.cluster
import zarr
from datasets import overlapping_groups
from harness import US, main, race, report

import daskcluster as dc

COMMAND = [sys.executable, "-m", "daskcluster"]
FIT = "from sklearn.cluster import KMeans; fit = KMeans(8, n_init=10, random_state=0).fit_predict"
SCRIPTS = {
    "csv": "import pandas as pd; pd.Series(fit(pd.read_csv('rows.csv'))).to_csv('peer.csv')",
    "zarr": "import zarr; zarr.save_array('peer.zarr', fit(zarr.open('rows.zarr')[:]), mode='w')",
}


def warm_fit():
    for n_features, k in [(2, 3), (10, 8), (50, 20), (300, 10)]:
        rows = overlapping_groups(1000, n_features, k, dtype=np.float64)
        kinds = {US: dc.KMeans, "scikit-learn": partial(sklearn.cluster.KMeans, n_init=10)}
        fits = {name: [kind(k, random_state=s) for s in range(15)] for name, kind in kinds.items()}
        seconds = {
            name: statistics.median(min(timeit.repeat(partial(m.fit, rows), number=1)) for m in ms)
            for name, ms in fits.items()
        }
        ours, theirs = (statistics.mean(m.inertia_ for m in models) for models in fits.values())
        report(f"Warm fit, 1,000 x {n_features}, k={k}", seconds, f"SSE {ours / theirs - 1:+.2%}")


def commands():
    rows = overlapping_groups(1000, 10, 8)
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(rows).add_prefix("x").to_csv(f"{folder}/rows.csv", index=False)
        zarr.create_array(f"{folder}/rows.zarr", data=rows)
        run = partial(partial, subprocess.run, cwd=folder, check=True, capture_output=True)
        peer = run([sys.executable, "-c", "import numpy"])
        report("--help", race({US: run([*COMMAND, "--help"]), "import numpy": peer}, 9)[0])
        for kind, script in SCRIPTS.items():
            ours = run(
                [*COMMAND, *f"kmeans rows.{kind} --k 8 --out out.{kind} --overwrite".split()]
            )
            ours()  # compiles
            peer = run([sys.executable, "-c", f"{FIT}; {script}"])
            report(f"kmeans, 1,000 rows of {kind}", race({US: ours, "scikit-learn": peer}, 9)[0])


if __name__ == "__main__":
    main(warm_fit, commands)
