"""
A whole analysis
================

From a CSV file to a conclusion. The file is simulated, with a few rents typed in wrongly.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import fastrobust as fr

flats = pd.read_csv(Path(sys.argv[0]).with_name("flats.csv"))
full = fr.fit("rent ~ `floor area` + age + storey + district", flats)
print(full.summary(), end="\n\n")
print(fr.anova(full), end="\n\n")

fit = fr.select(full).fit
classical = fr.fit("rent ~ `floor area` + age + district", flats, method="ls")
print(fr.compare({"MM": fit, "least squares": classical}), end="\n\n")
print("Prediction error:", *(f"{fr.cross_validate(each).score:.0f}" for each in (fit, classical)))

rows = flats.join(fit.diagnostics().to_pandas()[["standardised_residual", "class"]])
print(rows[rows["class"].isin(["vertical outlier", "bad leverage"])], end="\n\n")
new = {"floor area": [70], "age": [20], "storey": [2], "district": ["north"]}
print("Rent of a new flat:", fit.predict_frame(new, interval="prediction").round(), sep="\n")

fit.plot("diagnostics")
plt.savefig("whole_analysis.png", dpi=100)
