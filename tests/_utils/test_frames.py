import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from fastrobust._utils.frames import as_series


@pytest.mark.parametrize("labels", [["b", None, "a", "b", "é"], [None, None], []])
@pytest.mark.parametrize(
    "convert",
    [
        lambda labels: pl.Series(labels, dtype=pl.String),
        lambda labels: pl.Series(labels, dtype=pl.Categorical),
        lambda labels: pl.Series(labels, dtype=pl.Enum(["é", "b", "unused", "a"])),
        lambda labels: pa.chunked_array([labels[:1], labels[1:]], pa.string()),
        lambda labels: pa.chunked_array([labels], pa.string_view()),
        lambda labels: pa.chunked_array([labels], pa.string()).dictionary_encode(),
    ],
)
def test_text_columns_keep_their_values(convert, labels):
    series = as_series(convert(labels), "labels")
    assert [None if pd.isna(label) else label for label in series] == labels


def test_a_dictionary_of_integers_keeps_its_values():
    labels = [2**60 + 1, 1, 2**60]
    assert as_series(pa.chunked_array([labels]).dictionary_encode(), "labels").tolist() == labels
