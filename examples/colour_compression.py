"""Reduce a photograph to 16 colours. The picture ships with scikit-image (CC0, Rachel Michetti)."""

from pathlib import Path

from skimage import data

import daskcluster as dc

photograph = data.coffee()
small = dc.quantize(photograph, 16)
small.save("coffee_16.png")
print(f"{photograph.nbytes:,} bytes of pixels became {Path('coffee_16.png').stat().st_size:,}")

dc.plots.before_after(photograph, small)[0].figure.savefig("colour_compression.png")
