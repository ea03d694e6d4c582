"""Watch k-means work on Fisher's irises: the centres' paths, and the boundaries that result."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_iris

import daskcluster as dc

iris = load_iris(as_frame=True)
petals = iris.data[["petal length (cm)", "petal width (cm)"]]

# A poor start: three flowers of one species. Given centres mean plain Lloyd iterations.
start = petals.iloc[[0, 5, 22]]
for n_steps in (1, 2, 4, 8, 16):
    model = dc.KMeans(3, init=start, max_iter=n_steps, tol=0).fit(petals)
    print(f"after {model.n_iter_:2} steps: inertia {model.inertia_:6.1f}")
print(f"error against the species: {dc.metrics.clustering_error(iris.target, model.labels_):.1%}")

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4.4), layout="constrained")
dc.plots.center_paths(model, petals, left)
dc.plots.boundaries(model, petals, right)
figure.savefig("kmeans_steps.png")
