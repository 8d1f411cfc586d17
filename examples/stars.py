"""
A first robust fit
==================

Four giant stars turn the least-squares line the wrong way. An MM fit names them.
"""

import fastrobust as fr

stars = fr.datasets.load("stars")
temperature, light = stars["log_temperature"], stars["log_light"]

fit = fr.fit(temperature, light)
print(stars.description, fit.summary(), sep="\n\n", end="\n\n")
for row in fit.outliers:
    print(f"row {row}: log temperature {temperature[row]:.2f}, log light {light[row]:.2f}")

slope = fr.fit(temperature, light, method="ls").coef[1]
print(f"\nLeast squares gives a slope of {slope:.2f}, and MM {fit.coef[1]:.2f}.")
print(f"Kernels: {fr.simd_build} build.")
