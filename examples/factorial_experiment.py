"""
A factorial experiment
======================

From the data to a post-hoc table.

The data are simulated: the high dose helps only variety B, its yields vary more, and three yields
have a misplaced decimal point.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import fastrobust as fr

rng, doses = np.random.default_rng(1), ["none", "low", "high"]
plots = pd.DataFrame(
    {"dose": pd.Categorical(doses * 30, doses), "variety": np.repeat(["A", "B"], 45)},
    index=[f"plot {k + 1}" for k in range(90)],
)
is_high = plots["dose"] == "high"
effect = 3 * (plots["dose"] != "none") + 5 * (is_high & (plots["variety"] == "B"))
plots["harvest"] = 20 + effect + (1.5 + is_high) * rng.normal(size=90)
plots.loc[["plot 4", "plot 31", "plot 59"], "harvest"] *= 10

fits = {
    "MM": fr.fit("harvest ~ dose * variety", plots),
    "least squares": fr.fit("harvest ~ dose * variety", plots, method="ls"),
}
print(fits["MM"].summary(), end="\n\n")
for name, fit in fits.items():
    print(f"{name}: {fr.anova(fit)}", end="\n\n")
pairs = fr.estimate_means(fits["MM"], "dose", pairwise=True, by="variety")
print(pairs)

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for variety, means in fr.estimate_means(fits["MM"], "dose:variety").to_pandas().groupby("variety"):
    margins = means["upper"] - means["estimate"]
    left.errorbar(means["dose"], means["estimate"], margins, marker="o", capsize=3, label=variety)
left.set(xlabel="dose", ylabel="harvest", title="Marginal means")
left.legend(title="variety")
labels = [f"{v}: {c}" for v, c in zip(pairs["variety"], pairs["contrast"], strict=True)]
right.errorbar(pairs["estimate"], labels, xerr=pairs["upper"] - pairs["estimate"], fmt="ko")
right.axvline(0, color="0.5", linewidth=0.8)
right.invert_yaxis()
right.set(xlabel="difference in harvest", title="Simultaneous 95% intervals")
plt.savefig("factorial_experiment.png", dpi=100)
