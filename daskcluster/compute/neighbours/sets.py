"""Disjoint sets, as an array of parents. A set's root is its lowest member."""

from typing import Any

import numpy as np

from daskcluster.compute.simd.jit import compiled, helper


def singletons(n_members: int) -> np.ndarray:
    return np.arange(n_members, dtype=np.int32)


@helper
def root_of(parents: np.ndarray, member: int) -> Any:
    root = np.uintp(member)
    while parents[root] != np.intp(root):
        parents[root] = parents[np.uintp(parents[root])]
        root = np.uintp(parents[root])
    return np.intp(root)


@helper
def unite(parents: np.ndarray, left: int, right: int) -> bool:
    """Join two members' sets, and tell whether they were apart."""
    roots = root_of(parents, left), root_of(parents, right)
    parents[np.uintp(max(roots))] = min(roots)
    return roots[0] != roots[1]


@compiled
def unite_pairs(parents: np.ndarray, lefts: np.ndarray, rights: np.ndarray) -> None:
    for i in range(len(lefts)):
        if lefts[i] != rights[i]:
            unite(parents, lefts[i], rights[i])


@compiled
def number_sets(parents: np.ndarray) -> int:
    """Replace the parents by set numbers, in the order of the lowest members; return how many."""
    n_sets = 0
    for member in range(len(parents)):
        is_root = parents[member] == member
        parents[member] = n_sets if is_root else parents[np.uintp(parents[member])]
        n_sets += is_root
    return n_sets
