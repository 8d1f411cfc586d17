"""
Unequal variances
=================

Errors that grow with x: weighted least squares, Huber and LAD, with bootstrap errors.
"""

import matplotlib.pyplot as plt
import numpy as np

import fastrobust as fr

rng = np.random.default_rng(3)
x = rng.uniform(1, 10, 150)
y = 2 + 3 * x + 0.1 * x**2 * rng.standard_t(4, 150)

first = fr.fit(x, y)
print(fr.diagnostics.check_residuals(first), end="\n\n")
weights = fr.diagnostics.variance_weights(first, np.log(x))
fits = {
    "least squares": fr.fit(x, y, method="ls"),
    "weighted least squares": fr.fit(x, y, method="ls", weights=weights),
    "Huber": fr.fit(x, y, method="huber"),
    "LAD": fr.fit(x, y, method="lad"),
}
boots = {name: fr.bootstrap(fit, rng=1) for name, fit in fits.items()}
table = fr.Table(
    method=list(fits),
    slope=[fit.coef[1] for fit in fits.values()],
    formula_error=[fit.stderr[1] for fit in fits.values()],
    bootstrap_error=[boot.stderr[1] for boot in boots.values()],
)
print(table)

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
fr.plots.lines(fits, ax=left)
boots["LAD"].plot(ax=right).set_title("bootstrap of the LAD slope")
plt.savefig("unequal_variances.png", dpi=100)
