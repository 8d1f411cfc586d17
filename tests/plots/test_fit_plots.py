"""Diagnostic figures, labels and styles."""

import itertools

import matplotlib
import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, ignore_exact_fits, make_contaminated_data
from matplotlib.figure import Figure

import fastrobust as fr

matplotlib.use("agg")


@pytest.mark.parametrize("size", [(4, 3), (9, 7)])
def test_labels_neither_collide_nor_leave_the_frame(size):
    names = [rf"site $\{k} north" for k in range(75)]
    fit = fr.fit("y ~ .", pd.DataFrame(fr.datasets.load("hbk"), names))
    figure = Figure(size, layout="constrained")
    panels = fit.plot("diagnostics", ax=figure.subplots(2, 2))
    figure.draw_without_rendering()
    for panel in panels.flat[[0, 2, 3]]:
        boxes = [text.get_window_extent() for text in panel.texts if text.get_visible()]
        assert boxes
        assert all(panel.bbox.contains(*corner) for box in boxes for corner in box.corners())
        assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
        assert {text.get_text().replace(r"\$", "$") for text in panel.texts} <= set(names[:14])


def test_the_smoother_follows_a_missing_term_and_not_the_outliers():
    X, y = make_contaminated_data(k=1, n=400)
    fit = fr.fit(X, y + 5 * X[:, 0] + X[:, 0] ** 2)
    *_, zero, trend = fit.plot("residuals", ax=Figure().subplots()).lines
    assert list(zero.get_ydata()) == [0, 0]
    regular = np.delete(fit.fitted, fit.outliers)
    rows = (regular.min() <= fit.fitted) & (fit.fitted <= regular.max())
    u = fit.residuals / fit.scale
    expected = fr.smooth.lowess(fit.fitted[rows], u[rows], at=trend.get_xdata())
    assert_close(trend.get_ydata(), expected.fitted, 1e-9)
    assert min(trend.get_ydata()[[0, -1]]) > 1 > 0 > trend.get_ydata()[100]


def test_scale_location_and_response_coordinates():
    X, y = make_contaminated_data()
    fit = fr.fit(X, y)
    for kind, expected in (
        ("response", y),
        ("scale_location", abs(fit.residuals / fit.scale) ** 0.5),
    ):
        points = fit.plot(kind, ax=Figure().subplots()).lines[1].get_xydata()
        assert_close(points, np.column_stack([fit.fitted, expected])[fit.outliers], 1e-12)


@ignore_exact_fits
@pytest.mark.parametrize("case", ["factor", "intercept", "huge", "exact", "dropped"])
def test_the_figure_draws_for_hard_inputs(case):
    X, y = make_contaminated_data(k=1)
    data = {"x": X[:, 0], "g": np.arange(100) % 3, "y": y}
    formula = {"factor": "y ~ C(g)", "intercept": "y ~ 1"}.get(case, "y ~ x")
    if case == "exact":
        y[10:] = X[10:, 0]
    y[0] = {"huge": 1e300, "dropped": np.nan}.get(case, y[0])
    panels = fr.fit(formula, data).plot("diagnostics", ax=Figure().subplots(2, 2))
    panels[0, 0].figure.draw_without_rendering()
    assert np.isfinite([panel.axis() for panel in panels.flat]).all()


def test_curves_overlay_with_labels_and_styles():
    X, y = make_contaminated_data(k=1)
    ax, fits = Figure().subplots(), fr.fit_quantiles(X, y, [0.7, 0.3])
    fr.plots.lines(fits[0.3], ax=ax, points=False, label="line", ls=":")
    fr.plots.losses([fr.Huber()], ax=ax, label="loss", linestyle=":")
    fits[0.3].plot("qq", ax=ax, label="qq", c="red", ls=":")
    fr.plots.quantile_process(fits, "x1", ax=ax, label="process", ls=":")
    handles, labels = ax.get_legend_handles_labels()
    assert labels == ["line", "loss", "qq", "process"]
    assert {handle.get_linestyle() for handle in handles} == {":"}
    assert_close(handles[-1].get_xydata(), [[tau, fits[tau].coef[1]] for tau in (0.3, 0.7)])
    band = ax.collections[-1].get_paths()[0].vertices
    assert_close(np.unique(band[band[:, 0] == 0.3, 1]), fits[0.3].conf_int()[1])
