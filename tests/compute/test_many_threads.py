"""What lets many threads share the work changes nothing in the result."""

import threading
from concurrent.futures import ThreadPoolExecutor

import dask
import numpy as np
import pytest
from helpers import assert_same_fit, overlapping, plain_lloyd_step, squares, sse
from numpy.testing import assert_allclose, assert_array_equal

import daskcluster as dc
from daskcluster.compute import slices
from daskcluster.compute.block import Block
from daskcluster.compute.conversion import unit_rows
from daskcluster.compute.cpu import assign
from daskcluster.compute.cpu.assign import Assigner, nearest_centers
from daskcluster.compute.cpu.reference_frame import ReferenceFrame
from daskcluster.compute.metric import Metric
from daskcluster.engine.progress import watched_by
from daskcluster.engine.threads import PairwiseTree
from daskcluster.methods.kmeans.lloyd import descend
from daskcluster.methods.kmeans.seeding import greedy_batches, kmeans_plus_plus


@pytest.mark.parametrize("n_leaves", [1, 2, 3, 7, 16, 37])
def test_results_are_combined_alike_in_whatever_order_they_come(n_leaves):
    results = set()
    for seed in range(20):
        tree = PairwiseTree(n_leaves, "({} {})".format)
        for place in np.random.default_rng(seed).permutation(n_leaves).tolist():
            tree.add(place, str(place))
        results.add(tree.result)
    (result,) = results
    assert result.replace("(", "").replace(")", "").split() == list(map(str, range(n_leaves)))


def test_helpers_share_an_array_but_lend_no_help_to_each_other(monkeypatch):
    monkeypatch.setattr(slices, "_LEAST_WORK", 1)
    rows = overlapping(50, 3, 2)
    picks = np.array([7, 7, 49, 0, 3])
    calls = []

    def note(span):
        calls.append((threading.current_thread(), span.stop - span.start))

    with ThreadPoolExecutor(3) as pool, slices.helped_by(pool, 3):
        assert_array_equal(slices.take_rows(rows, picks), rows[picks])
        assert_array_equal(slices.joined(np.split(rows, [0, 1, 20, 20])), rows)
        slices.in_slices(lambda _: slices.in_slices(note, 10, 10), 3, 3)
    assert [length for thread, length in calls if thread != threading.current_thread()] == [10] * 3


@pytest.mark.parametrize("n_features", [3, 40])
def test_rows_are_labelled_slice_by_slice(n_features, monkeypatch):
    monkeypatch.setattr(assign, "_SLICE_BYTES", 2**12)
    rows = overlapping(3001, n_features, 9)
    assert_array_equal(nearest_centers(rows, rows[:30]), squares(rows, rows[:30]).argmin(axis=1))


def test_compiled_steps_are_plain_lloyd():
    rows = overlapping(900, 13, 6)
    weights = np.random.default_rng(0).random(900)
    centers = rows[:6]
    with Block(rows, weights).assigned(centers, ReferenceFrame.around(rows)) as assigner:
        steps = assigner.take_steps(3, 0.0)
        labels = assigner.labels()
    for _ in range(3):
        centers = plain_lloyd_step(rows, centers, weights)
    assert (steps.n_taken, steps.converged) == (3, False)
    assert_allclose(steps.centers, centers)
    assert_array_equal(labels, squares(rows, centers).argmin(axis=1))


@pytest.mark.parametrize("max_iter", [1, 4, 300])
@pytest.mark.parametrize("start", ["on rows", "one empty"])
@pytest.mark.parametrize(("n_features", "cosine"), [(2, False), (20, False), (5, True)])
def test_compiled_steps_stop_where_single_ones_do(n_features, cosine, start, max_iter, monkeypatch):
    rows = overlapping(2000, n_features, 9)
    rows = unit_rows(rows) if cosine else rows
    frame = ReferenceFrame.around(rows, Metric(cosine=cosine))
    centers = rows[:9].copy()
    centers[8] = centers[8 if start == "on rows" else 0]
    compiled, converged = descend(Block(rows), frame, centers, max_iter, 1e-4)
    monkeypatch.setattr(Assigner, "take_steps", lambda *_: None)
    expected, expected_to_converge = descend(Block(rows), frame, centers, max_iter, 1e-4)
    assert_allclose(compiled.centers, expected.centers, atol=1e-12)
    assert converged == expected_to_converge == (max_iter == 300)


@pytest.mark.parametrize("seed", range(3))
def test_seeds_in_batches_are_as_good_as_one_by_one(seed):
    rows = overlapping(6400, 16, 200, seed, spread=16)
    block = Block(rows)
    rng = np.random.default_rng(seed)
    batched = greedy_batches(block, block, ReferenceFrame.around(rows), 200, rng)
    assert len(np.unique(batched, axis=0)) == 200
    assert sse(rows, batched) < 1.1 * sse(rows, kmeans_plus_plus(block, 200, rng))


def test_seeds_in_batches_take_every_distinct_row_before_they_repeat():
    rows = np.repeat(overlapping(30, 3, 5), 20, axis=0)
    block = Block(rows)
    seeds = greedy_batches(block, block, ReferenceFrame.around(rows), 50, np.random.default_rng(0))
    assert (seeds.shape, sse(rows, seeds)) == ((50, 3), 0)


def test_sixteen_threads_share_a_search_and_give_the_labels_of_one():
    rows = overlapping(60_000, 100, 200).astype(np.float32)
    passes = []
    with dask.config.set(num_workers=1):
        expected = dc.KMeans(200, random_state=0).fit(rows)
    with dask.config.set(num_workers=16), watched_by(lambda name, *_: passes.append(name)):
        assert_same_fit(dc.KMeans(200, random_state=0).fit(rows), expected)
    assert "find-errors" in passes
    assert "search-sample" not in passes


def test_sixteen_threads_choose_k_as_one_does():
    rows = overlapping(50_000, 40, 5, spread=8)
    choices = []
    for n_threads in (1, 16):
        with dask.config.set(num_workers=n_threads):
            choices.append(dc.select_k(rows, range(2, 8), random_state=0))
    assert_allclose(choices[0].scores, choices[1].scores, rtol=1e-9)
    assert_same_fit(choices[0].model, choices[1].model)
