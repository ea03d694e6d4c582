"""Find the kinds among 178 Italian wines from their chemistry alone: the README's picture.

The data ships with scikit-learn (M. Forina et al., UCI; CC BY 4.0).
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_wine

import daskcluster as dc

wines = load_wine(as_frame=True)
chemistry = wines.data.rename(columns={"od280/od315_of_diluted_wines": "od280/od315"})
choice = dc.select_k(chemistry, range(1, 9), standardize=True, random_state=0)
print(choice, *choice.model.describe()["summary"], sep="\n")
n_wrong = round(len(chemistry) * dc.metrics.clustering_error(wines.target, choice.labels))
print(f"{len(chemistry) - n_wrong} of {len(chemistry)} wines are with their own cultivar")

figure, axes = plt.subplots(1, 2, figsize=(12, 4.3), width_ratios=(2, 3), layout="constrained")
dc.plots.clusters(choice.model, chemistry, axes[0])
dc.plots.centers(choice.model, axes[1])
figure.savefig("wines.png", dpi=90)
