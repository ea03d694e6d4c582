"""Count the groups of light in the Hubble deep field (NASA, public domain) at several views.

From afar, neighbouring galaxies merge into a few groups; closer up, more of them stand apart.
"""

import matplotlib.pyplot as plt
from PIL import Image
from skimage import data

import daskcluster as dc

sky = data.hubble_deep_field()[:320, :400]
Image.fromarray(sky).save("sky.png")
points = dc.open_samples("sky.png", picture="points")

views = (0.4, 0.2, 0.1)
figure, axes = plt.subplots(1, len(views), figsize=(12, 3.7), layout="constrained")
for view, ax in zip(views, axes, strict=True):
    choice = dc.select_k(points, range(2, 61), view=view, n_init=1, random_state=0)
    print(
        f"view {view}: {choice.best_k} groups at a view distance of {choice.view_distance:.0f} px"
    )
    ax.imshow(sky)
    ax.scatter(choice.centers.x, choice.centers.y, s=160, facecolors="none", edgecolors="gold")
    ax.set_title(f"view {view}: {choice.best_k} groups", loc="left")
    ax.set_axis_off()
figure.savefig("galaxies.png")
