"""Reduce a picture to a few colours."""

from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from daskcluster.base.fitting import fit
from daskcluster.compute.cpu.assign import nearest_centers
from daskcluster.errors import InputError, check_count
from daskcluster.io.formats.pictures import in_8_bits, open_picture
from daskcluster.io.paths import existing
from daskcluster.methods.kmeans.method import KMeansMethod

# Opacity counts for more than any colour, so that clear and solid pixels do not share an entry.
_CHANNEL_SCALES = np.array([1, 1, 1, 4], np.float32)


def as_image(picture: Any) -> Image.Image:
    """Take a path, a Pillow image, or a (height, width[, channels]) uint8 array."""
    if isinstance(picture, str | PathLike):
        return in_8_bits(open_picture(existing(picture)))
    if isinstance(picture, Image.Image):
        return in_8_bits(picture)
    pixels = np.asarray(picture)
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)):
        raise InputError(
            f"The picture is {pixels.dtype} of shape {pixels.shape}; give uint8 values from 0 to "
            "255, of shape (height, width) or with 3 or 4 channels."
        )
    return Image.fromarray(pixels)


def quantize(picture: Any, n_colors: int = 16, *, random_state: Any = 0) -> Image.Image:
    """Return a palette image of at most `n_colors` colours, chosen by k-means.

    `picture` is a path, a Pillow image or a uint8 array. Transparency is kept.
    """
    check_count("n_colors", n_colors)
    if n_colors > 256:
        raise InputError(f"n_colors is {n_colors}, but a palette holds at most 256.")
    image = as_image(picture)
    pixels = np.asarray(image.convert("RGBA"))
    words = pixels.view(np.uint32).ravel()
    n_channels = 4 if image.has_transparency_data and pixels[..., 3].min() < 255 else 3
    if n_channels == 4:
        words = np.where(pixels[..., 3].ravel() == 0, np.uint32(0), words)  # unseen, so all alike

    # Distinct colours, weighted by their pixels, have the same optimum as the pixels.
    codes, distinct = pd.factorize(words)
    palette = distinct.view(np.uint8).reshape(-1, 4)[:, :n_channels]
    entries = np.arange(len(palette))
    if len(palette) > n_colors:
        scales = _CHANNEL_SCALES[:n_channels]
        colors = palette * scales
        method = KMeansMethod(int(n_colors), random_state=random_state)
        centers = fit(method, colors, weights=np.bincount(codes)).centers
        palette = (centers / scales).round().astype(np.uint8)
        entries = nearest_centers(colors, palette * scales.astype(np.float64))

    result = Image.fromarray(entries.astype(np.uint8)[codes].reshape(pixels.shape[:2]))
    result.putpalette(palette.tobytes(), "RGBA"[:n_channels])
    if image.mode in ("RGB", "RGBA", "P") and "icc_profile" in image.info:
        result.info["icc_profile"] = image.info["icc_profile"]
    return result
