"""The command that compresses a picture's colours."""

from pathlib import Path
from typing import Any

import click

import daskcluster as dc
from daskcluster.cli import options
from daskcluster.cli.running import running

_PALETTE_FORMATS = {".png": "PNG", ".gif": "GIF", ".bmp": "BMP", ".tif": "TIFF", ".tiff": "TIFF"}


@click.command()
@click.argument("picture")
@click.option("--k", type=click.IntRange(1, 256), default=16, help="How many colours.")
@options.output
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Keys the random draws.")
def quantize(picture: str, k: int, seed: int, output: dict[str, Any]) -> None:
    """Reduce PICTURE to a palette of k colours."""
    from daskcluster.io.staging import check_apart, staged

    kind = _PALETTE_FORMATS.get(Path(output["path"]).suffix.lower())
    if kind is None:
        raise dc.InputError(
            f"--out must end in {', '.join(_PALETTE_FORMATS)}, which hold a palette."
        )
    check_apart(output["path"], picture)
    with running(picture, quiet=True), staged(**output, is_file=True) as staging:
        image = dc.quantize(picture, k, random_state=seed)
        if image.has_transparency_data and kind != "PNG":
            raise dc.InputError("The picture has transparency; end --out in .png to keep it.")
        image.save(staging, kind)
        n_bytes = staging.stat().st_size
    click.echo(f"Wrote {output['path']}: {len(image.getcolors() or ())} colours, {n_bytes:,} bytes")
