"""Benchmark inputs. Well-separated groups would flatter pruning, so these overlap or are real."""

import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np


def overlapping_groups(n_rows, n_features, n_groups, seed=0, part=0, dtype=np.float32):
    """Unit Gaussians whose centres lie about 4 apart, so that every group meets others."""
    centers = np.random.default_rng(seed).normal(0, 3 / n_features**0.5, (n_groups, n_features))
    rng = np.random.default_rng([seed, part + 1])
    rows = rng.standard_normal((n_rows, n_features), dtype=dtype)
    rows += centers.astype(dtype)[rng.integers(n_groups, size=n_rows)]
    return rows


def many_overlapping_groups(n_rows, n_features, n_groups):
    """The same kind of rows, drawn in 16 parts by as many threads."""
    part = partial(overlapping_groups, n_rows // 16, n_features, n_groups, 0)
    with ThreadPoolExecutor(16) as pool:
        return np.concatenate(list(pool.map(part, range(16))))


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


def sentence_embeddings(n_rows=40_000):
    """Embed lines of scikit-learn's and SciPy's docstrings with all-MiniLM-L6-v2, once."""
    cache = Path(tempfile.gettempdir()) / f"daskcluster-minilm-{n_rows}.npy"
    if not cache.exists():
        np.save(cache, _embed(_lines_of_prose(n_rows)))
    return np.load(cache)


def _lines_of_prose(n_lines):
    import scipy
    import sklearn

    files = (f for package in (sklearn, scipy) for f in Path(package.__file__).parent.rglob("*.py"))
    lines = {line.strip(" #") for file in files for line in file.read_text("utf-8").splitlines()}
    prose = sorted(line for line in lines if re.fullmatch(r"([A-Za-z,.'-]+ ){5,}\S+", line))
    return sorted(np.random.default_rng(0).permutation(prose)[:n_lines].tolist(), key=len)


def _embed(lines):
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    model = "Xenova/all-MiniLM-L6-v2"  # the ONNX export of the sentence-transformers model
    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json")).compile()
    session, parts = InferenceSession(hf_hub_download(model, "onnx/model.onnx")), []
    for start in range(0, len(lines), 256):
        batch = tokenizer.encode_batch(lines[start : start + 256])
        ids, mask = np.array([[line.ids, line.attention_mask] for line in batch]).transpose(1, 0, 2)
        ids, mask = ids[:, mask.any(axis=0)], mask[:, mask.any(axis=0)]  # less padding
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
        parts.append((session.run(None, inputs)[0] * mask[..., None]).sum(axis=1))
    rows = np.concatenate(parts).astype(np.float32)
    return np.random.default_rng(0).permutation(rows / np.linalg.norm(rows, axis=1, keepdims=True))


def nested_topics(n_rows, n_features, seed=0, part=0, dtype=np.float32):
    """Unit rows like embeddings: topics within topics, a decaying spectrum, and much noise."""
    spectrum = (1 + np.arange(n_features, dtype=np.float32)) ** -0.35
    topics = np.zeros((1, n_features), np.float32)
    rng = np.random.default_rng(seed)
    for fan_out, spread in [(20, 1.0), (15, 0.8), (12, 0.65), (10, 0.5)]:
        topics = topics.repeat(fan_out, axis=0)
        topics += spread * rng.standard_normal(topics.shape, dtype=np.float32)
    popularity = rng.lognormal(0, 1, len(topics))
    rng = np.random.default_rng([seed, part + 1])
    rows = rng.standard_normal((n_rows, n_features), dtype=np.float32)
    rows *= 1.1
    rows += topics[rng.choice(len(topics), n_rows, p=popularity / popularity.sum())]
    rows *= spectrum
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return rows.astype(dtype, copy=False)
