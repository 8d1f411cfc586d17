"""
Quantile regression
===================

Engel's households: food expenditure rises faster with income in the upper quantiles.
"""

import matplotlib.pyplot as plt
import numpy as np

import fastrobust as fr

engel = fr.datasets.load("engel")
quartiles = fr.fit_quantiles("food ~ income", engel, [0.25, 0.5, 0.75])
print(quartiles.summary(), quartiles.test_equal_slopes(), sep="\n\n", end="\n\n")
print(quartiles.predict_frame({"income": [500, 1000, 2000]}).round())

process = fr.fit_quantiles("food ~ income", engel, np.arange(0.05, 1, 0.05))
mean_fit = fr.fit("food ~ income", engel, method="ls")
_, (left, *panels) = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
fr.plots.lines({f"tau = {tau}": process[tau] for tau in (0.9, 0.75, 0.5, 0.25, 0.1)}, ax=left)
process.plot(ax=panels, label="quantiles, with a 95% band")
for panel, coef in zip(panels, mean_fit.coef, strict=True):
    panel.axhline(coef, color="C3", linestyle="--", label="least squares")
panels[1].legend()
plt.savefig("engel_quantiles.png", dpi=100)
