"""
Smoothers, losses and power
===========================

Smoothers on a curve with heavy-tailed errors, the five losses, and a power curve.
"""

import matplotlib.pyplot as plt
import numpy as np

import fastrobust as fr
from fastrobust.simulation import DropTest, LinearWorld, grid

rng = np.random.default_rng(2)
x = rng.uniform(size=400)
y = 2 * np.sin(2 * np.pi * x) + 0.6 * rng.standard_t(2, 400)

_, panels = plt.subplots(2, 3, figsize=(11, 6), layout="constrained")
curves = {
    "local_polynomial": fr.smooth.local_polynomial(x, y),
    "local_modal": fr.smooth.local_modal(x, y),
    "spline of the 90% quantile": fr.smooth.spline(x, y, knots=3, method=fr.Quantile(0.9)),
}
for (title, curve), ax in zip(curves.items(), panels[0], strict=True):
    curve.plot(ax).set(title=title, ylim=(-6, 6))
fr.smooth.kde(y, bandwidth="sheather-jones").plot(panels[1, 0]).set_title("kde of y")
fr.plots.losses(ax=panels[1, 1]).set_title("losses")

slopes = np.linspace(0, 1, 6)
worlds = grid(LinearWorld(n=40, errors="t2"), coef=[(0, slope) for slope in slopes])
study = fr.simulate(worlds, {m: DropTest(m, drop=1) for m in ("ls", "huber", "lad")}, rng=0)
fr.plots.power(study, slopes, label="slope", ax=panels[1, 2]).set_title("power under t2 errors")
plt.savefig("smoothers.png", dpi=90)
