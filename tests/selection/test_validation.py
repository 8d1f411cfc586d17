import numpy as np
import pytest
from helpers import ALL, assert_close, make_contaminated_data, parametrize_methods

import fastrobust as fr

pytestmark = pytest.mark.filterwarnings("ignore::fastrobust.WeakSupportWarning")


def test_leave_one_out_equals_the_closed_form():
    fit = fr.fit(*make_contaminated_data(n=30), method="ls")
    errors = fit.residuals / (1 - fit.diagnostics()["leverage"])
    for loss, expected in (
        ("squared", np.sqrt(np.mean(errors**2))),
        ("median", np.median(abs(errors))),
        (np.max, errors.max()),
    ):
        assert_close(fr.cross_validate(fit, n_folds=30, loss=loss).score, expected, 1e-10)


@parametrize_methods(ALL)
def test_cross_validation_keeps_copies_together_and_survives_a_rare_level(method):
    X, y = make_contaminated_data(outlier_fraction=0)
    fit = fr.fit(
        np.column_stack([X, np.arange(100) == 5]), y, method=method, freq_weights=np.full(100, 50)
    )
    held_out = fr.cross_validate(fit).predictions[0]
    assert np.median(abs(y - held_out)) < 1.3
    y[7] += 100  # which cannot reach its own prediction, unless a copy of the row is trained on
    moved = fr.fit(
        np.column_stack([X, np.arange(100) == 5]), y, method=method, freq_weights=np.full(100, 50)
    )
    assert fr.cross_validate(moved).predictions[0, 7] == held_out[7]


def test_robust_losses_prefer_the_robust_fit():
    ls, mm = (fr.fit(*make_contaminated_data(), method=method) for method in ("ls", "mm"))
    assert fr.cross_validate(mm).score < 0.6 * fr.cross_validate(ls).score
    assert fr.cross_validate(mm, loss="squared").score > fr.cross_validate(ls, loss="squared").score


def test_too_many_repeats_are_refused_at_once():
    fit = fr.fit(*make_contaminated_data(n=200_000, k=1), method="ls")
    with pytest.raises(ValueError, match="n_repeats must be from 1 to 1000000"):
        fr.cross_validate(fit, n_repeats=10**9)
    with pytest.raises(MemoryError, match="n_repeats=1000000"):
        fr.cross_validate(fit, n_repeats=10**6)


def test_the_report_states_the_method_and_the_loss(capsys):
    fit = fr.fit(*make_contaminated_data(), method="lad", clusters=np.arange(100) // 5)
    result = fr.cross_validate(fit, n_folds=4, n_repeats=3, loss="absolute", progress=True)
    assert "/12 [" in capsys.readouterr().err
    assert repr(result).splitlines()[:3] == [
        "4-fold cross-validation by cluster, 3 repeats",
        f"Method: {fr.Quantile()!r}",
        "Loss: mean absolute error",
    ]
    assert f"Score: {result.score:.4g}" in result._repr_html_()
