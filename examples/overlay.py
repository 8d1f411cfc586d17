"""
Overlaid smoothers
==================

Kernel densities, kernel regressions, B-splines and lowess, overlaid with a legend.
"""

import matplotlib.pyplot as plt
import numpy as np

import fastrobust as fr
from fastrobust import smooth

rng = np.random.default_rng(1)
x = np.concatenate([rng.normal(2.5, 0.8, 220), rng.normal(7, 1.3, 180)])
y = 2 * np.sin(x) + 0.3 * x + 0.5 * rng.standard_t(3, 400)
y[::25] += 6

_, (left, right) = plt.subplots(1, 2, figsize=(11, 4.2), width_ratios=[2, 3], layout="constrained")
left.hist(x, bins=30, density=True, color="0.88")
for rule, linestyle in ("nrd0", "--"), ("sheather-jones", "-"):
    density = smooth.kde(x, bandwidth=rule)
    density.plot(left, label=f"{rule}, h = {density.bandwidth:.2f}", linestyle=linestyle)
left.set_title("Kernel densities of x")
left.legend()

smooth.lowess(x, y, span=0.25).plot(right, label="lowess, with its 95% band")
curves = {
    "kernel regression, plug-in": (smooth.kernel_regression(x, y), "--"),
    "kernel regression, nrd0": (smooth.kernel_regression(x, y, bandwidth="nrd0"), "--"),
    "B-spline, least squares": (smooth.spline(x, y, knots=4, method=fr.LS()), ":"),
    "B-spline, Huber": (smooth.spline(x, y, knots=4), ":"),
}
for label, (curve, linestyle) in curves.items():
    curve.plot(right, points=False, band=False, label=label, linestyle=linestyle)
right.set(title="Regressions of y on x", ylim=(-4, 15))
right.legend(ncols=2, loc="upper left")
plt.savefig("overlay.png", dpi=90)
