"""Time SuperKMeans in a process of its own, because it has no wheel for our Python.

SUPERKMEANS_PYTHON names an interpreter that has it. Only its own work is timed.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def by_superkmeans(rows, n_clusters, labeller=None, **settings):
    """Return its centres, `Timed`. `labeller` names a method that then labels every row."""
    from harness import Timed

    python = os.environ.get("SUPERKMEANS_PYTHON", sys.executable)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "values.npy"
        np.save(file, rows)
        request = json.dumps([str(file), n_clusters, labeller, settings])
        printed = subprocess.check_output([python, __file__, request])
        return Timed(float(printed.split()[-1]), np.load(file))


def _train(file, n_clusters, labeller, settings):
    import superkmeans

    rows = np.load(file)
    start = time.perf_counter()
    rows = np.asarray(rows, np.float32)
    model = superkmeans.SuperKMeans(n_clusters, rows.shape[1], **settings)
    centers = model.train(rows)
    if labeller:
        getattr(model, labeller)(rows, centers)
    print(time.perf_counter() - start)
    np.save(file, centers)


if __name__ == "__main__":
    _train(*json.loads(sys.argv[1]))
