"""The command that compresses a picture's colours."""

import io
from pathlib import Path
from typing import Any

import click

import daskcluster as dc
from daskcluster.cli import options
from daskcluster.cli.job import Job

_PALETTE_FORMATS = {".png": "PNG", ".gif": "GIF", ".bmp": "BMP", ".tif": "TIFF", ".tiff": "TIFF"}


@click.command()
@click.argument("picture")
@click.option("--k", type=click.IntRange(1, 256), default=16, help="How many colours.")
@options.output
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Keys the random draws.")
@options.small_job
def quantize(picture: str, k: int, seed: int, output: dict[str, Any], job: Job) -> None:
    """Reduce PICTURE to a palette of k colours."""
    from daskcluster.io.origin import check_apart
    from daskcluster.io.stores.publishing import new_file

    path = output["path"]
    kind = _PALETTE_FORMATS.get(Path(path).suffix.lower())
    if kind is None:
        raise dc.InputError(
            f"--out must end in {', '.join(_PALETTE_FORMATS)}, which hold a palette."
        )
    check_apart(path, picture)
    job.quiet = True
    with job.running(picture), new_file(**output) as file:
        image = dc.quantize(picture, k, random_state=seed)
        if image.has_transparency_data and kind != "PNG":
            raise dc.InputError("The picture has transparency; end --out in .png to keep it.")
        image.save(encoded := io.BytesIO(), kind)
        n_bytes = file.write(encoded.getvalue())
    n_colors = len(image.getcolors() or ())
    text = f"Wrote {path}: {n_colors} colours, {n_bytes:,} bytes"
    job.print_result(text, n_colors=n_colors, n_bytes=n_bytes, out=path)
