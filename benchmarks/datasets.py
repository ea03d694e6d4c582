"""Benchmark inputs. Well-separated groups would flatter pruning, so these overlap or are real."""

import numpy as np


def overlapping_groups(n_rows, n_features, n_groups, seed=0, part=0, dtype=np.float32):
    """Unit Gaussians whose centres lie about 4 apart, so that every group meets others."""
    centers = np.random.default_rng(seed).normal(0, 3 / n_features**0.5, (n_groups, n_features))
    rng = np.random.default_rng([seed, part + 1])
    rows = rng.standard_normal((n_rows, n_features), dtype=dtype)
    rows += centers.astype(dtype)[rng.integers(n_groups, size=n_rows)]
    return rows


def picture_patches(n_rows, side=8, seed=0):
    """Random colour patches of the two photographs that scikit-learn ships."""
    from sklearn.datasets import load_sample_images
    from sklearn.feature_extraction.image import extract_patches_2d

    patches = [
        extract_patches_2d(picture, (side, side), max_patches=n_rows // 2, random_state=seed)
        for picture in load_sample_images().images
    ]
    rows = np.concatenate(patches).reshape(n_rows, -1).astype(np.float32)
    return np.random.default_rng(seed).permutation(rows)
