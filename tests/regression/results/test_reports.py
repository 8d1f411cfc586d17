"""Summaries, comparisons and labelled rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, make_contaminated_data

import fastrobust as fr


@pytest.fixture
def data():
    X, y = make_contaminated_data(k=2, outlier_fraction=0.02)
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "rent": y}, [f"flat {k}" for k in range(100)])
    frame.loc["flat 0", "a"] = np.nan
    return frame


def test_summary_names_the_model_and_labels_the_outliers(data):
    fit = fr.fit("rent ~ a + b", data)
    assert fit.outlier_labels.equals(data.index[fit.outliers])
    for part in "Formula: rent ~ a + b", "Response: rent", "by index label): flat 1":
        assert part in fit.summary()
    summary = fr.fit(data[["a", "b"]], data["rent"], missing="drop").summary()
    assert "Response: rent" in summary
    assert "flat 1" in summary
    assert "counted from 0): 1" in fr.fit("rent ~ a + b", data.reset_index()).summary()


def test_decimals_align_whatever_the_names():
    X, y = make_contaminated_data(n=300)
    frame = pd.DataFrame(X * [1e-3, 1, 1e3], columns=["温度", "two\nlines", "e\u0301"])
    fit = fr.fit(frame, y + 1e6 * X[:, 1])
    rows = fit.summary().split("\n\n")[1].replace("温度", "wide").replace("\u0301", "").splitlines()
    assert len(rows) == 5
    assert len({row.index(".") for row in rows[1:] if "lines" not in row}) == 1
    assert fit.pvalues[2] == 0
    assert "<1e-300" in rows[3]
    assert "<1e-300" in repr(fr.anova(fit))


def test_a_long_factor_is_folded():
    X, y = make_contaminated_data(k=1, n=200)
    fit = fr.fit("y ~ C(g) + x", {"y": y, "x": X[:, 0], "g": np.arange(200) % 20}, method="ls")
    rows = fit.summary().split("\n\n")[1].splitlines()
    assert rows[-2] == "... 14 more of C(g)"
    assert (len(rows), rows[-1][0], len(fit.to_frame())) == (9, "x", 21)


def test_frames_have_the_index_of_the_data(data):
    fit = fr.fit("rent ~ a + b", data)
    rows = fit.diagnostics().to_pandas()
    assert rows.index.equals(data.index)
    assert (rows.loc["flat 0", "class"], rows.loc["flat 1", "residual"] > 20) == ("left out", True)
    assert fit.predict_frame().index.equals(data.index)
    new = data.iloc[[7, 3]]
    for X in new, dict(new.items()):
        frame = fit.predict_frame(X, interval="confidence")
        assert frame.index.equals(new.index)
        assert_close(frame[["prediction", "lower", "upper"]], fit.predict(X, interval="confidence"))
    assert fit.predict_frame(data.loc["flat 5"]).index.tolist() == ["flat 5"]
    assert fit.predict_frame({"a": [0], "b": [0]}).index.tolist() == [0]


def test_comparisons_export_with_names_escaped():
    X, y = make_contaminated_data(k=2)
    frame = pd.DataFrame(X, columns=[r"[a]_1 & 5% $\x^{#}~", "<b>|*c*\n"])
    fits = {"M&M": fr.fit(frame, y), "lts": fr.fit(frame.iloc[:, :1], y, method="lts")}
    table = pickle.loads(pickle.dumps(fr.compare(fits)))
    latex, markdown = table.to_latex().splitlines(), table.to_markdown().splitlines()
    assert latex[2] == r" & M\&M & lts \\"
    expected = r"{[}a]\_1 \& 5\% \$\textbackslash{}x\textasciicircum{}\{\#\}\textasciitilde{} & "
    assert latex[5].startswith(expected)
    assert markdown[4].startswith(r"| &lt;b&gt;\|\*c\*\\n | ")
    assert {row.replace(r"\|", "").count("|") for row in markdown} == {4}
    result = table.to_frame()
    assert result["M&M"].equals(fits["M&M"].to_frame()[["coef", "stderr", "pvalue"]])
    assert result["lts"].count().tolist() == [2, 0, 0]


def test_comparisons_keep_columns_with_the_same_name():
    X, y = make_contaminated_data(k=2)
    fit = fr.fit(pd.DataFrame(X, columns=["x", "x"]), y)
    assert_close(fr.compare(fit).to_frame()["MM", "coef"], fit.coef)
