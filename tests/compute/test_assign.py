"""The kernel against plain float64 arithmetic."""

import os
import subprocess
import sys

import numpy as np
import pytest
from helpers import AWKWARD, overlapping, plain_lloyd_step, squares
from numpy.testing import assert_allclose, assert_array_equal

from daskcluster.compute.conversion import as_working_rows
from daskcluster.compute.cpu import assign
from daskcluster.compute.cpu.assign import Assigner, Layout, nearest_centers
from daskcluster.compute.cpu.reference_frame import ReferenceFrame
from daskcluster.compute.distances import nearest_directly
from daskcluster.compute.simd import emit


@pytest.fixture(autouse=True)
def _no_short_cuts_for_small_inputs(monkeypatch):
    monkeypatch.setattr(assign, "_WORTH_LEADS", 0)
    monkeypatch.setattr(assign, "_WORTH_PACKING", 0)


def assert_nearest(labels, rows, centers):
    table = squares(rows, centers)
    assert labels.min() >= 0
    assert_allclose(table[np.arange(len(rows)), labels], table.min(axis=1), rtol=1e-13)


def follow_lloyd(rows, centers, weights=None, reused=True, n_steps=8):
    frame = ReferenceFrame.around(rows)
    assigner = Assigner(Layout(rows, frame), weights, centers, reused)
    for _ in range(n_steps):
        assert_nearest(assigner.assign(centers).labels(), rows, centers)
        expected = plain_lloyd_step(rows, centers, weights)
        means = assigner.totals().means(frame.origin, centers)
        scale = np.abs(expected).max(axis=1, keepdims=True) + np.abs(frame.origin).max()
        assert (np.abs(means - expected) <= 1e-10 * scale).all()
        centers = expected


@pytest.mark.parametrize("reused", [True, False], ids=["pruned", "unpruned"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("n_rows", "n_features", "k"),
    [(1, 1, 1), (70, 1, 3), (3001, 3, 16), (2500, 2, 300), (2049, 17, 65), (1500, 130, 100)],
)
def test_each_iteration_equals_plain_lloyd(n_rows, n_features, k, dtype, reused):
    rows = overlapping(n_rows, n_features, k).astype(dtype)
    follow_lloyd(rows, rows[:k].astype(np.float64), reused=reused)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_data_gets_the_nearest_centre(kind, seed):
    rng = np.random.default_rng(seed)
    n_features, k = [2, 11, 13, 70][seed], rng.integers(2, 150)
    rows = AWKWARD[kind](overlapping(1200, n_features, 10, seed), rng)
    frame, centers = ReferenceFrame.around(rows), rows[:k].copy()
    assigner = Assigner(Layout(rows, frame), None, centers)
    for _ in range(6):
        assert_nearest(assigner.assign(centers).labels(), rows, centers)
        assert_nearest(nearest_centers(rows, centers), rows, centers)
        centers = plain_lloyd_step(rows, centers)


@pytest.mark.parametrize("n_features", [3, 40])
def test_rows_a_hair_from_the_boundary(n_features):
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(40, n_features))
    first, second = centers[rng.integers(40, size=(2, 4000))]
    share = 0.5 + rng.choice([-1, 1], (4000, 1)) * 10 ** rng.uniform(-11, -2, (4000, 1))
    rows = first + (second - first) * share
    assert_array_equal(nearest_centers(rows, centers), squares(rows, centers).argmin(axis=1))
    assert_array_equal(nearest_directly(rows, centers), nearest_centers(rows, centers))


@pytest.mark.parametrize("band_tiles", [1, 3])
@pytest.mark.parametrize("n_features", [3, 40])
def test_leads_hold_as_centres_creep_past_close_rows(n_features, band_tiles, monkeypatch):
    monkeypatch.setattr(assign, "_band_tiles", lambda *_: band_tiles)
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(70, n_features))
    rows = centers[np.repeat(rng.integers(70, size=(250, 2)), 16, axis=0)].mean(axis=1)
    rows += rng.normal(size=rows.shape) * 1e-7
    assigner = Assigner(Layout(rows, ReferenceFrame.around(rows)), None, centers)
    for size in 10 ** rng.uniform(-8, -1, 60):
        assert_nearest(assigner.assign(centers).labels(), rows, centers)
        centers = centers + size * rng.normal(size=centers.shape) * (rng.random((70, 1)) < 0.3)


def test_runs_that_share_rows_survive_their_sorting():
    rows, weights = overlapping(5000, 30, 80), np.random.default_rng(0).random(5000)
    layout, starts = Layout(rows, ReferenceFrame.around(rows)), [rows[:3], rows[:80], rows[80:150]]
    assigners = [Assigner(layout, weights, centers) for centers in starts]
    for _ in range(5):
        for i, (assigner, centers) in enumerate(zip(assigners, starts, strict=True)):
            assert_nearest(assigner.assign(centers).labels(), rows, centers)
            starts[i] = plain_lloyd_step(rows, centers, weights)
            assert_allclose(
                assigner.totals().means(layout.frame.origin, centers), starts[i], atol=1e-12
            )
    assert len(layout.packed.order) == 5000


@pytest.mark.parametrize("n_features", [2, 20])
def test_exact_ties_go_to_the_first_centre(n_features):
    rng = np.random.default_rng(0)
    rows = rng.integers(3, size=(2000, n_features)).astype(np.float32)
    assigner = Assigner(Layout(rows, ReferenceFrame.around(rows)), None, rows[:150].astype(float))
    for start in (0, 0, 1, 200):
        centers = rows[start : start + 150].astype(float)
        assert_array_equal(assigner.assign(centers).labels(), squares(rows, centers).argmin(axis=1))
        assert_array_equal(nearest_directly(rows, centers), assigner.labels())


def test_float32_directions_serve_many_features_too(monkeypatch):
    monkeypatch.setattr(
        "daskcluster.compute.cpu.reference_frame.HAS_PAIRED_PRODUCTS", False
    )  # as on Arm
    rows = overlapping(1000, 300, 40).astype(np.float32)
    follow_lloyd(rows, rows[:40].astype(float))


def test_weights_of_any_size():
    rng = np.random.default_rng(0)
    rows, weights = overlapping(2000, 5, 12), 10.0 ** rng.uniform(-3, 3, 2000)
    weights[::7], weights[1:40:4] = 0, 1e14
    follow_lloyd(rows, rows[100:112].copy(), weights)


def test_a_far_row_leaves_no_rounding_behind():
    rows = np.append(overlapping(500, 2, 2), [[1e20, 1e20]], axis=0)
    frame = ReferenceFrame.around(rows)
    before, after = np.array([[0, 0], [-1e21, 0]]), np.array([[0, 0], [1e20, 1e20]])
    assigner = Assigner(Layout(rows, frame), None, before)
    assigner.assign(before).totals()
    assert_allclose(
        assigner.assign(after).totals().means(frame.origin, after)[0], rows[:-1].mean(axis=0)
    )


@pytest.mark.parametrize("n_features", [3, 40])
def test_rows_that_are_not_finite_get_no_label(n_features):
    rows = overlapping(300, n_features, 5)
    centers, expected = rows[100:200].copy(), squares(rows, rows[100:200]).argmin(axis=1)
    rows[[0, 7, 299], [0, 1, 2]] = np.nan, np.inf, -np.inf
    expected[[0, 7, 299]] = -1
    assert_array_equal(nearest_centers(rows, centers), expected)
    assert_array_equal(nearest_directly(rows, centers), expected)


def run_compiled_for(folder, batch, first_line="", **settings):
    settings["CACHE_DIR"] = str(folder)
    environment = os.environ | {f"NUMBA_{name}": value for name, value in settings.items()}
    script = (
        f"{first_line}\n"
        "import sys, pytest, daskcluster.compute.cpu.tile as tile\n"
        f"assert tile.BATCH == {batch}\n"
        f"sys.exit(pytest.main([{__file__!r}, '-qx', '-k', 'not other_cpus']))"
    )
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert done.returncode == 0, done.stdout.decode() + done.stderr.decode()


@pytest.mark.skipif(not emit.IS_X86, reason="these are x86 CPUs")
def test_other_cpus_without_avx(tmp_path):
    run_compiled_for(tmp_path, 2, CPU_NAME="generic", CPU_FEATURES="")


@pytest.mark.skipif(not emit.IS_X86, reason="these are x86 CPUs")
def test_other_cpus_with_the_other_width_of_register(tmp_path):
    if emit.HAS_WIDE_REGISTERS:
        run_compiled_for(tmp_path, 4, CPU_NAME="haswell", CPU_FEATURES="+avx,+avx2,+fma")
    else:  # AVX-512's layout and batches, in this CPU's instructions
        line = "import daskcluster.compute.simd.emit as emit; emit.HAS_WIDE_REGISTERS = True"
        run_compiled_for(tmp_path, 8, line)


def test_every_float16_widens_as_in_numpy():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(-1, 8)
    with np.errstate(invalid="ignore"):  # on Arm, NumPy objects to signalling NaNs
        expected = halves.T.astype(np.float32)
    assert_array_equal(as_working_rows(halves.T), expected)


@pytest.mark.parametrize("seed", range(12))
def test_random_shapes_and_moves(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(assign, "_band_tiles", lambda *_: seed % 4)
    n_features, k = int(2 ** rng.uniform(0, 8)), int(2 ** rng.uniform(0, 8))
    rows = list(AWKWARD.values())[seed % len(AWKWARD)](overlapping(1500, n_features, 6, seed), rng)
    centers = rows[rng.integers(1500, size=k)]
    assigner = Assigner(Layout(rows, ReferenceFrame.around(rows)), None, centers)
    for _ in range(15):
        assert_nearest(assigner.assign(centers).labels(), rows, centers)
        towards = (
            rows[rng.integers(1500, size=k)]
            if rng.random() < 0.5
            else plain_lloyd_step(rows, centers)
        )
        centers = centers + (towards - centers) * 10 ** rng.uniform(-6, 0, (k, 1)) * (
            rng.random((k, 1)) < 0.5
        )


@pytest.mark.parametrize("n_features", [3, 40])
def test_ties_that_hang_on_rounding_fall_alike_in_every_path(n_features):
    rng = np.random.default_rng(0)
    centers = np.array([rng.permutation(np.arange(n_features) / 7) for _ in range(9)])
    rows = np.ones((200, n_features)) * rng.random((200, 1))  # equally far from all
    one_by_one = [nearest_directly(row[None], centers)[0] for row in rows]
    assert_array_equal(nearest_directly(rows, centers), one_by_one)
    assert_array_equal(nearest_centers(rows, centers), one_by_one)
