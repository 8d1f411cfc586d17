"""
Label switching
===============

Posterior draws for the galaxy and acidity data, before and after their labels are aligned.
"""

import matplotlib.pyplot as plt

import fastrobust as fr

_, panels = plt.subplots(2, 2, figsize=(9, 5.5), sharex=True, layout="constrained")
for name, (before, after) in zip(["galaxy", "acidity"], panels, strict=True):
    (x,) = fr.datasets.load(name).values()
    draws = fr.mixture.gibbs(x, 3, n_draws=2000, permute=True, rng=1)
    aligned = fr.mixture.relabel(draws)
    print(f"{name}: labelling credibility {aligned.credibility:.0%}", aligned.summary(), sep="\n")
    print("Modes of the fitted density:", fr.mixture.find_modes(fr.mixture.fit(x, 3)).modes.ravel())
    draws.plot(ax=before).set_title(f"{name}, as sampled")
    aligned.plot(ax=after).set_title(f"{name}, relabelled")
plt.savefig("label_switching.png", dpi=100)
