"""
Bad leverage points
===================

Least squares, LAD and Huber lines all follow four giant stars. LTS and MM do not.
"""

import matplotlib.pyplot as plt

import fastrobust as fr

stars = fr.datasets.load("stars")
methods = {"least squares": "ls", "LAD": "lad", "Huber": "huber", "LTS": "lts", "MM": "mm"}
fits = {name: fr.fit("log_light ~ log_temperature", stars, method=m) for name, m in methods.items()}
print(fr.compare(fits))

_, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
fr.plots.lines(fits, ax=ax).set_ylim(3.7, 6.5)
ax.legend(loc="lower left")
plt.savefig("leverage_lines.png", dpi=100)
