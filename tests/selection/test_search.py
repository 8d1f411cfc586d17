import numpy as np
import pytest
from helpers import assert_close

import fastrobust as fr

pytestmark = pytest.mark.filterwarnings("ignore::fastrobust.WeakSupportWarning")


@pytest.mark.simulation
def test_selection_finds_what_least_squares_aic_misses():
    success_counts = np.zeros(4)
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(150, 6))
        y = X[:, 0] + X[:, 1] + rng.normal(size=150)
        X[:15, 5] += 8
        y[:15] += 30
        mm = fr.fit(X, y)
        choices = (
            fr.select(mm),
            fr.select(mm, search="all"),
            fr.select(fr.fit(X, y, method="ls"), penalty=2),
        )
        success_counts[:3] += [choice.terms == ("x1", "x2") for choice in choices]
        success_counts[3] += seed < 5 and {"x1", "x2"} <= set(fr.select(mm, criterion="cv").terms)
    assert success_counts[0] >= 16
    assert success_counts[1] >= 16
    assert success_counts[2:].tolist() == [0, 5]


def test_selection_works_on_whole_terms():
    rng = np.random.default_rng(0)
    data = {name: rng.normal(size=300) for name in ("a", "b", "odd name")} | {
        "g": list("xyz") * 100
    }
    data["y"] = 3 * data["a"] * data["b"] + 2 * (np.arange(300) % 3 == 1) + rng.normal(size=300)
    full = fr.fit("y ~ a * b + g + `odd name`", data)
    choice = fr.select(full)
    assert set(choice.terms) == {"a", "b", "g", "a:b"}
    assert_close(choice.fit.predict(data), choice.fit.fitted, 1e-12)
    assert "odd name" in fr.select(full, keep="odd name").terms


def compute_bic_like_score(X, y, columns):
    """The classical criterion at the full model's variance, by brute force."""

    def compute_rss(columns):
        design = np.column_stack([np.ones(len(y)), X[:, sorted(columns)]])
        return np.linalg.lstsq(design, y)[1][0]

    n, k = X.shape
    full = compute_rss(range(k))
    return (compute_rss(columns) - full) / full * (n - k - 1) + np.log(n) * (len(columns) + 1)


def test_a_wide_search_scores_few_models_and_ends_at_a_local_minimum():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 30)) + rng.normal(size=(300, 1))
    y = X[:, :12] @ np.linspace(0.05, 0.4, 12) + rng.normal(size=300)
    choice = fr.select(fr.fit(X, y, method="ls"))
    columns = {int(term[1:]) - 1 for term in choice.terms}
    best = compute_bic_like_score(X, y, columns)
    assert_close(choice.table["score"][0], best, 1e-8)
    assert min(compute_bic_like_score(X, y, columns ^ {j}) for j in range(30)) > best
    assert len(choice.table["score"]) < 100


def test_a_wide_search_keeps_the_parts_of_interactions(capsys):
    rng = np.random.default_rng(0)
    data = {name: rng.normal(size=400) for name in "abcd"} | {"g": list("wxyz") * 100}
    data["y"] = 3 * data["a"] * data["b"] + 2 * (np.arange(400) % 4 == 1) + rng.normal(size=400)
    choice = fr.select(fr.fit("y ~ (a + b + c + d + g)**2", data, method="huber"), progress=True)
    assert set(choice.terms) == {"a", "b", "g", "a:b"}
    assert "model" in capsys.readouterr().err


def test_decisive_terms_are_kept_without_a_refit():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 14))
    choice = fr.select(fr.fit(X, X[:, :12].sum(axis=1) + rng.normal(size=400)))
    assert choice.terms == tuple(f"x{j}" for j in range(1, 13))
    assert len(choice.table["score"]) == 4
