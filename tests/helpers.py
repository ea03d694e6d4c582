"""Inputs, and references too plain to be wrong."""

import json
import os
import shutil
import subprocess
import sys
import time

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from daskcluster.cli import commands


def make_blobs(n_rows=600, seed=0):
    """Three groups of unit variance, more than 10 apart, in four features."""
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.arange(n_rows) % 3)
    centers = np.array([[0, 0, 0, 0], [12, 0, 5, 0], [0, 12, 0, -5]])
    return centers[groups] + rng.normal(size=(n_rows, 4)), groups


def overlapping(n_rows, n_features, n_groups, seed=0, spread=4.0):
    rng = np.random.default_rng(seed)
    centers = rng.normal(size=(n_groups, n_features)) * spread / np.sqrt(n_features)
    return centers[rng.integers(n_groups, size=n_rows)] + rng.normal(size=(n_rows, n_features))


def make_documents(n_rows=600, n_words=900, n_topics=3, seed=0):
    """Sparse counts of 40 words each, most from a tenth of the vocabulary that is the topic's."""
    rng = np.random.default_rng(seed)
    topics = rng.permutation(np.arange(n_rows) % n_topics)
    own = topics[:, None] * (n_words // 10) + rng.integers(n_words // 10, size=(n_rows, 30))
    words = np.hstack([own, rng.integers(n_words, size=(n_rows, 10))])
    entries = np.ones(words.size, np.float32), (np.arange(n_rows).repeat(40), words.ravel())
    return sparse.csr_array(entries, (n_rows, n_words)), topics


AWKWARD = {
    "far from the origin": lambda rows, rng: rows + 1e6,
    "huge": lambda rows, rng: rows * 1e100,
    "tiny": lambda rows, rng: rows * 1e-100,
    "mixed units": lambda rows, rng: rows * 10.0 ** rng.integers(-6, 6, rows.shape[1]),
    "one main axis": lambda rows, rng: rows + 1e4 * rng.normal(size=(len(rows), 1)),
    "on a line": lambda rows, rng: rows[:, :1] * np.ones(rows.shape[1]),
    "far tight groups": lambda rows, rng: (
        rows + 1e7 * rng.normal(size=(4, rows.shape[1]))[rng.integers(4, size=len(rows))]
    ),
    "unmasked fill values": lambda rows, rng: np.where(rng.random(rows.shape) < 1e-3, 1e36, rows),
    "heavy tails": lambda rows, rng: rows / rng.normal(size=(len(rows), 1)) ** 3,
    "mostly tiny": lambda rows, rng: rows * np.where(rng.random((len(rows), 1)) < 0.4, 1e-14, 1),
}


def recovered(labels, groups):
    return adjusted_rand_score(np.ravel(groups), np.asarray(labels).ravel()) == 1


def squares(rows, centers):
    return cdist(np.asarray(rows, np.float64), centers, "sqeuclidean")


def sse(rows, centers):
    return squares(rows, centers).min(axis=1).sum()


def plain_lloyd_step(rows, centers, weights=None):
    rows, labels = np.asarray(rows, np.float64), squares(rows, centers).argmin(axis=1)
    weights = np.ones(len(rows)) if weights is None else weights
    means = centers.copy()
    for cluster in np.unique(labels[weights > 0]):
        members = labels == cluster
        means[cluster] = np.average(rows[members], axis=0, weights=weights[members])
    return means


def assert_same_fit(model, expected):
    assert_array_equal(model.labels_, expected.labels_)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-9, atol=1e-12)
    assert (model.n_iter_, model.fingerprint_) == (expected.n_iter_, expected.fingerprint_)


def counting_reads(rows, chunk_rows):
    """Return a lazy copy of the rows, and a list that grows each time its first chunk is read."""
    reads = []

    def read(chunk, block_id):
        if block_id[0] == 0:
            reads.append(1)
        return chunk

    lazy = da.from_array(rows, (chunk_rows, -1))
    return lazy.map_blocks(read, meta=rows[:0], name=f"count-{id(reads)}"), reads


def run_cli(*arguments, **options):
    command = [sys.executable, "-m", "daskcluster", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def invoke(*arguments):
    """Run a command in this process, which is sooner; return its output, or raise its error."""
    done = CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    return done


def command(*arguments):
    """Like `invoke`, for the result as JSON."""
    return json.loads(invoke(*arguments, "--json").stdout)


def start_cli(*arguments, prefix=(), **options):
    command = [*prefix, sys.executable, "-m", "daskcluster", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, **pipes, **options)


def read_until(process, text):
    """Return a running command's log up to the line that holds `text`."""
    log = ""
    while text not in log:
        log += (line := process.stderr.readline())
        assert line, log
    return log


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


def labels_in(path):
    return xr.open_zarr(path).labels.values


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require(*programs, root=False):
    if root and getattr(os, "geteuid", lambda: 1)() != 0:
        unavailable("only root can make the namespaces and mounts for this test")
    if lacking := [name for name in programs if not shutil.which(name)]:
        unavailable(f"{', '.join(lacking)} is not on the PATH")
