"""Pictures as `Samples`: each pixel's colour, or the places of the bright pixels."""

import logging
import warnings
from dataclasses import replace

import numpy as np
from PIL import Image, ImageOps
from PIL.TiffImagePlugin import BITSPERSAMPLE, SAMPLEFORMAT, SAMPLESPERPIXEL, TiffImageFile

from daskcluster.errors import InputError
from daskcluster.io.axes import Axes
from daskcluster.io.options import ReadOptions, spelled
from daskcluster.io.paths import public
from daskcluster.io.remote import open_file
from daskcluster.io.samples import Samples

_BRIGHT = 128
_LEVELS_PER_WEIGHT = 16
# GeoTIFF's, and GDAL's for scale and no-data.
_MAP_TAGS = 33550, 33922, 34264, 34735, 42112, 42113
# Without a handler, Pillow's complaint about a raster of many bands would be printed.
logging.getLogger("PIL.TiffImagePlugin").addHandler(logging.NullHandler())


def open_picture(path: str, storage_options: dict | None = None) -> Image.Image:
    """Load a picture upright, as a viewer shows it."""
    with open_file(path, storage_options) as file:
        try:
            picture: Image.Image = Image.open(file)
            n_frames = 1 if picture.format == "MPO" else getattr(picture, "n_frames", 1)
            picture = ImageOps.exif_transpose(picture)
        except (OSError, Image.DecompressionBombError) as error:
            raise InputError(f"{public(path)} cannot be read as a picture ({error}).") from None
    if n_frames > 1:
        raise InputError(
            f"{public(path)} holds {n_frames} frames. Save the one to cluster by itself."
        )
    return picture


def _is_plain(path: str, options: ReadOptions) -> bool:
    """Tell whether Pillow reads all that a file holds. It keeps 8 bits of at most three colours."""
    with open_file(path, options.storage_options) as file:
        is_tiff = file.read(4)[:2] in (b"II", b"MM")
        try:
            with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
                picture = Image.open(file)
        except OSError, Image.DecompressionBombError:
            return not is_tiff
        if picture.format == "PNG" and ";16" in str(picture.tile[0][3]):
            return _is_deep(picture) and not picture.has_transparency_data
        if not isinstance(picture, TiffImageFile):
            return True
        tags = picture.tag_v2
        n_bands = tags.get(SAMPLESPERPIXEL, 1)
        if any(tag in tags for tag in _MAP_TAGS) or picture.n_frames > 1:
            return False
        bits = max(tags.get(BITSPERSAMPLE, [1]))
        is_unsigned = {*tags.get(SAMPLEFORMAT, [1])} == {1}
        has_all_bands = n_bands == len(picture.getbands()) and picture.mode not in ("RGBA", "LA")
        is_whole = is_unsigned and bits <= (16 if n_bands == 1 else 8)
        return has_all_bands and (is_whole or picture.mode == "F")


def _is_deep(picture: Image.Image) -> bool:
    return picture.mode[0] in "IF"  # one channel of more than 8 bits


def in_8_bits(picture: Image.Image) -> Image.Image:
    if picture.mode in ("I", "F"):
        raise InputError("This needs a picture of 8 or 16 bits a channel. Save it as one.")
    return (
        Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
        if _is_deep(picture)
        else picture
    )


def _opacity(picture: Image.Image) -> np.ndarray | None:
    if not picture.has_transparency_data or _is_deep(picture):
        return None
    return np.asarray(picture.convert("RGBA").getchannel("A"))


def _as_colors(picture: Image.Image) -> Samples:
    grey = _is_deep(picture) or picture.mode in ("1", "L", "LA")
    opaque = picture.convert("RGBA") if picture.mode == "P" else picture
    pixels = np.asarray(picture if _is_deep(picture) else opaque.convert("L" if grey else "RGB"))
    pixels = pixels.reshape(picture.height * picture.width, -1)
    if (opacity := _opacity(picture)) is not None and not opacity.all():
        pixels = np.where(opacity.reshape(-1, 1) > 0, pixels, np.float32("nan"))
    names = ["grey"] if grey else ["red", "green", "blue"]
    rows = Axes(("y", "x"), (picture.height, picture.width))
    return Samples(pixels, rows, Axes.named_features(names))


def _as_points(picture: Image.Image) -> Samples:
    grey = np.asarray(in_8_bits(picture).convert("RGBA").convert("L"))
    if (opacity := _opacity(picture)) is not None:
        grey = grey.astype(np.uint16) * opacity // 255  # as seen against black
    y, x = np.nonzero(grey >= _BRIGHT)
    if len(x) == 0:
        raise InputError(
            f"No pixel has a grey level of {_BRIGHT} or more. Brighten the picture, or use "
            f"{spelled('picture', 'colors')}."
        )
    return Samples(
        np.column_stack([x, y]).astype(np.float32),
        Axes(("sample",), x.shape, {"x": (("sample",), x, {}), "y": (("sample",), y, {})}),
        Axes.named_features(["x", "y"]),
        weights=1 + (grey[y, x] - _BRIGHT) // _LEVELS_PER_WEIGHT,
        extent=np.array(picture.size, np.float64),
    )


def read_picture(path: str, options: ReadOptions) -> Samples:
    options.allow("a picture", "picture", "columns")
    mode = options.picture or "colors"
    if mode == "colors" and not _is_plain(path, options):
        from daskcluster.io.formats.rasters import read_raster

        return replace(read_raster(path, options), reading={"picture": mode})
    read = _as_colors if mode == "colors" else _as_points
    return replace(read(open_picture(path, options.storage_options)), reading={"picture": mode})
