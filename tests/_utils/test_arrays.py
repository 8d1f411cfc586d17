"""Data as users hold it: text columns, labels, other libraries' tables, and float32."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from helpers import assert_close, make_contaminated_data, make_factorial_frame

import fastrobust as fr
from fastrobust._utils.row_options import read_labels
from fastrobust.regression.data import read_inputs

fit_ls = partial(fr.fit, method="ls")


def make_text_frame(levels):
    return {"y": np.sin(np.arange(10.0 * len(levels))), "typed": levels * 10}


@pytest.mark.parametrize(
    ("levels", "message"),
    [
        (["east", "east ", "west"], "'east' and 'east '"),
        (["east", "East", "west"], "'East' and 'east'"),
        (["New York", "New\xa0York"], "spaces"),
        (["caf\xe9", "cafe\u0301"], r"'cafe.u0301' and 'caf.xe9'"),
        (["south", "south."], "final punctuation"),
        (["south", "\ufeffsouth"], "Unicode form"),
        (["south\0", "south", "north"], "'south' and 'south"),
        (["1.5", "\uff12.5", "3.5"], "at row 1"),
        (["2024-01-31", "2024-02-01"], "dates as text"),
        (["31/01/2024", "1/2/24"], "dates as text"),
        (["2024-01-31 10:00:00", "2024-01-31T11:00"], "dates as text"),
        (["5 Jan 2024", "Feb 6, 2024"], "dates as text"),
        (["10 €", "20 €", "30 €"], "numbers as text, such as '10 €' at row 0"),
        (["$1,200", "$950", "($30)"], "numbers as text"),
        (["5mg", "7.5mg", "unknown"], "such as 'unknown' at row 2"),
        (["54 m²", "61 m²"], "numbers as text"),
        (["1.5", "2.5", "3.5 kg"], "such as '3.5 kg'"),
        (["1", "2", "3 kg", "4 kg", "5 g", "7.5"], "numbers as text"),
        (["12%", "15%"], "numbers as text"),
    ],
)
def test_ambiguous_text_is_refused_unless_its_levels_are_declared(levels, message):
    data = make_text_frame(levels)
    with pytest.raises(ValueError, match=f"Column 'typed' .*{message}"):
        fit_ls("y ~ typed", data)
    assert len(fit_ls("y ~ C(typed, levels=levels)", data).coef) == len(levels)


@pytest.mark.parametrize(
    "levels",
    [
        ["1st", "2nd", "3rd"], ["1a", "1b", "2a", "2b"], ["18-24", "25-34", "65+"], ["Q1", "Q2"],
        ["1", "2", "3"], ["A+", "A-", "B+"], ["site 1", "site 2"], ["2WD", "AWD"],
    ],
)  # fmt: skip
def test_ordinary_levels_are_accepted(levels):
    assert len(fit_ls("y ~ typed", make_text_frame(levels)).coef) == len(levels)


def test_stray_text_in_an_incomplete_row_is_named():
    data = {"y": [np.nan, 1, 2, 4], "typed": ["kg", "1.5", "2", "3"]}
    with pytest.raises(ValueError, match="such as 'kg' at row 0"):
        fit_ls("y ~ typed", data)


def test_numbers_as_text_are_named_inside_an_expression():
    with pytest.raises(ValueError, match="'typed' holds numbers as text"):
        fit_ls("y ~ log(typed)", make_text_frame(["1,5", "2,5"]))


def test_spelling_variants_in_a_declared_factor_or_in_clusters_warn():
    data = make_text_frame(["east", "East", "west"])
    with pytest.warns(fr.RobustWarning, match=r"C\(typed\).*'East' and 'east'"):
        fit_ls("y ~ C(typed)", data)
    with pytest.warns(fr.RobustWarning, match=r"clusters.*'East' and 'east'"):
        fit_ls("y ~ 1", data, clusters="typed")


@pytest.mark.parametrize("dtype", [object, "str", "string", "category", pd.ArrowDtype(pa.string())])
def test_blank_text_is_missing(dtype):
    data = pd.DataFrame(make_text_frame(["a", "", "b", " \t", None])).astype({"typed": dtype})
    fit = fit_ls("y ~ typed", data)
    assert (fit.names, fit.n_dropped) == (("Intercept", "typed[T.b]"), 30)
    assert np.array_equal(np.isnan(fit.predict(data)), np.isnan(fit.fitted))
    assert fit_ls("y ~ 1", data, clusters="typed").n_dropped == 30


def test_blank_cell_among_numbers_is_missing():
    assert fit_ls("y ~ typed", make_text_frame([1.5, " ", 2, 4])).names == ("Intercept", "typed")


@pytest.mark.parametrize("empty", [np.nan, None, ""])
def test_empty_column_is_named(empty):
    with pytest.raises(ValueError, match="No row has a value for 'age'"):
        fit_ls("y ~ x + age", make_factorial_frame().assign(age=empty))


@pytest.mark.parametrize(
    "convert",
    [
        pa.Table.from_pandas,
        pl.from_pandas,
        lambda frame: pa.Table.from_pandas(frame).to_pandas(types_mapper=pd.ArrowDtype),
        lambda frame: frame.to_xarray(),
    ],
    ids=["Arrow", "Polars", "pandas with Arrow", "xarray"],
)
def test_formula_on_tables_of_other_libraries(convert):
    data = make_factorial_frame().assign(day=pd.date_range("2024-01-01", periods=400))
    data.loc[3, "x"], data.loc[5, "a"] = np.nan, None
    formula = "y ~ x * a + C(k) + flag + I(day.dt.month)"
    fit, expected = fit_ls(formula, convert(data)), fit_ls(formula, data)
    assert fit.names == expected.names
    assert_close(fit.coef, expected.coef, 1e-12)
    np.testing.assert_allclose(expected.predict(convert(data)), expected.fitted)


def test_arrow_dictionary_keeps_its_order():
    data = make_factorial_frame().assign(b=lambda frame: frame.b.cat.as_ordered())
    table = pa.Table.from_pandas(data)
    for converted in table, table.to_pandas(types_mapper=pd.ArrowDtype):
        assert fit_ls("y ~ b", converted).names[1:] == ("b[T.q]", "b[T.p]", "b[T.r]")


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas, pd.DataFrame])
@pytest.mark.parametrize("unit", ["datetime64[us]", "timedelta64[ms]"])
def test_times_among_the_columns_of_x_are_refused(convert, unit):
    X, y = make_contaminated_data(k=1)
    table = convert(pd.DataFrame({"x": X[:, 0], "t": np.arange(len(y)).astype(unit)}))
    with pytest.raises(TypeError, match="column 't' of X holds dates or durations"):
        fit_ls(table, y)


def test_xarray_labels_are_matched():
    X, y = make_contaminated_data(k=3)
    assert len(fit_ls(xr.DataArray(X, name="features"), y).names) == 4
    labelled = xr.DataArray(X, {"row": np.arange(len(y)), "column": list("abc")})
    fit = fit_ls(labelled, y)
    assert fit.names[1:] == ("a", "b", "c")
    assert_close(fit.predict(labelled[:, ::-1]), fit.fitted, 1e-12)
    with pytest.raises(ValueError, match="different pandas indexes"):
        fit_ls(labelled, xr.DataArray(y, {"row": np.arange(len(y))})[::-1])


def test_columns_are_matched_by_name_only_if_that_is_unambiguous():
    X, y = make_contaminated_data(k=3)
    numbered = pd.DataFrame(X)
    fit = fit_ls(numbered, y)
    assert_close(fit.predict(numbered[[2, 1, 0]].iloc[0]), fit.fitted[:1], 1e-12)
    repeated = numbered.set_axis(list("aab"), axis=1)
    fit = fit_ls(repeated, y)
    assert_close(fit.predict(repeated), fit.fitted, 1e-12)
    with pytest.raises(ValueError, match="Two columns are named 'a'"):
        fit.predict(repeated.assign(extra=1.0))


LARGE_IDS = [None] + [2**60 + index % 9 for index in range(1, 100)]
TEXT_IDS = [np.nan] + [f"school {index % 9}" for index in range(1, 100)]


@pytest.mark.parametrize(
    "labels",
    [
        LARGE_IDS, pd.Series(LARGE_IDS, dtype="Int64"), pl.Series(LARGE_IDS), pa.array(LARGE_IDS),
        pa.chunked_array([LARGE_IDS]), np.ma.masked_equal([0, *LARGE_IDS[1:]], 0),
        TEXT_IDS, pd.Categorical(TEXT_IDS), pd.DataFrame({"id": TEXT_IDS}),
        np.array(["", *TEXT_IDS[1:]]), np.array(["", *TEXT_IDS[1:]], "T"),
        np.array(["", *TEXT_IDS[1:]], "S"), xr.DataArray(["", *TEXT_IDS[1:]]),
        pl.Series([None, *TEXT_IDS[1:]], dtype=pl.Categorical),
        np.array(["NaT", *np.arange(1, 100) % 9], object).astype("datetime64[D]"),
        [None] + [(index % 3, index % 9 // 3) for index in range(1, 100)],
        [None] + [index % 9 or "zero" for index in range(1, 100)],
    ],
)  # fmt: skip
def test_cluster_labels_in_any_container(labels):
    X, y = make_contaminated_data()
    fit = fit_ls(X, y, clusters=labels, missing="drop")
    assert fit.n_dropped == 1
    assert_close(fit.stderr, fit_ls(X[1:], y[1:], clusters=np.arange(1, 100) % 9).stderr, 1e-10)
    with pytest.raises(ValueError, match="clusters has a missing value at row 0"):
        fit_ls(X, y, clusters=labels)


def test_long_array_of_numpy_strings_is_numbered_in_sorted_order():
    values = np.random.default_rng(0).choice(["b", "ab", "ba", "é", "a", "abc"], 4000)[::2]
    levels, codes = np.unique(values, return_inverse=True)
    labels = read_labels(values, "by", len(values))
    assert np.array_equal(labels.codes, codes)
    assert np.array_equal(labels.levels, levels)


def test_labels_that_spell_a_column_name_do_not_remove_it_from_the_dot():
    data = make_factorial_frame()[["y", "x"]]
    assert fit_ls("y ~ .", data, clusters=list("wxyz") * 100).names == ("Intercept", "x")


def test_row_options_are_read_alike_from_arrays_and_by_name():
    data = make_factorial_frame()[["y", "x", "exp", "a", "b", "k"]]
    data.loc[1, "exp"], data.loc[2, "a"] = np.nan, None
    by_name = read_inputs(
        "y ~ .", data, clusters=["a", "k"], numbers={"offset": "exp", "trials": None},
        labels={"by": "b"},
    )  # fmt: skip
    from_arrays = read_inputs(
        data[["x"]], data.y, missing="drop", clusters=data[["a", "k"]],
        numbers={"offset": data.exp}, labels={"by": [data.b]},
    )  # fmt: skip
    for sample, numbers, labels in by_name, from_arrays:
        assert sample.names == ("Intercept", "x")
        assert np.flatnonzero(sample.dropped).tolist() == [1, 2]
        assert np.array_equal(np.array([9, 10, 100])[sample.clusters[:, 1]], data.k)
        assert list(numbers) == ["offset"]
        np.testing.assert_array_equal(numbers["offset"], data.exp)
        [(codes, levels)] = labels["by"]
        assert np.array_equal(levels[codes], data.b)
    with pytest.raises(ValueError, match="offset has a missing value"):
        read_inputs(data.x, data.y, numbers={"offset": data.exp})
    with pytest.raises(ValueError, match="X and by have different pandas indexes"):
        read_inputs(data.x, data.y, labels={"by": data.b[::-1]})
    with pytest.raises(ValueError, match="requires a formula"):
        read_inputs(data.x, data.y, weights="exp")


@pytest.mark.parametrize("row_count", [50, 5000])
@pytest.mark.parametrize("container", ["array", "pandas", "Polars", "Arrow", "formula"])
def test_float32_collinearity_is_refused(container, row_count):
    a, other, b, y = np.random.default_rng(0).normal(3, size=(4, row_count)).astype(np.float32)
    a[0] = 1e20
    frame = pd.DataFrame({"x1": a, "x2": other, "x3": b, "x4": a + 100 * b})
    arguments = {
        "array": (frame.to_numpy(), y),
        "pandas": (frame, y),
        "Polars": (pl.from_pandas(frame), y),
        "Arrow": (pa.RecordBatch.from_pandas(frame), y),
        "formula": ("y ~ .", frame.assign(y=y)),
    }[container]
    with pytest.raises(ValueError, match="Columns 'x1', 'x3', 'x4' are collinear"):
        fr.fit(*arguments)


def test_float32_proportions_are_collinear_with_the_intercept():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match=r"'Intercept', 'x1', .*'x15' are collinear"):
        fit_ls(rng.dirichlet(np.ones(15), 200).astype(np.float32), rng.normal(size=200))


def test_ill_conditioned_columns_beside_float32_are_fitted():
    x, y = np.random.default_rng(0).random((2, 200))
    frame = pd.DataFrame(np.vander(x, 5)[:, :-1].astype(np.float32))
    frame = frame.assign(
        time=1.7e9 + np.arange(200) / 4, year=np.float32(2000 + np.arange(200) % 3)
    )
    assert_close(fit_ls(frame, y).coef, fit_ls(frame.astype(float), y).coef, 1e-12)


@pytest.mark.parametrize(("constant", "first"), [(0, "'a'"), (0.01, "'Intercept', 'a'")])
@pytest.mark.parametrize("is_symmetric", [False, True])
def test_collinearity_error_names_only_the_columns_involved(constant, first, is_symmetric):
    a, b, other, y = np.random.default_rng(0).normal(size=(4, 100))
    if is_symmetric:  # every centre is then zero, but for the constant
        a[50:], b[50:] = -a[:50], -b[:50]
    with pytest.raises(ValueError, match=f"^Columns {first}, 'b', 'total' are collinear"):
        fr.fit(pd.DataFrame({"a": a, "other": other, "b": b, "total": a + b + constant}), y)


@pytest.mark.parametrize(
    ("k", "options", "message"),
    [
        (3, {}, "requires X with 1 column; got 3"),
        (1, {"intercept": False}, "got intercept=False"),
        (1, {"weights": np.arange(1.0, 101)}, "does not take weights"),
        (
            1,
            {"freq_weights": np.full(100, 10**6)},
            r"sum\(freq_weights\)=100000000 exceeds 10000000",
        ),
    ],
)
def test_theil_sen_has_a_message_for_each_limit(k, options, message):
    with pytest.raises(ValueError, match=message):
        fr.fit(*make_contaminated_data(k=k), method="theil-sen", **options)


def test_extreme_value_is_named():
    X, y = make_contaminated_data(k=3)
    X[4, 1] = 1e300
    with pytest.raises(ValueError, match=r"column 'x2' \(min=.*, max=1e\+300\)"):
        fit_ls(X, y)
