"""The docstrings and annotations of the public interface."""

import doctest
import importlib
import inspect
import re
from annotationlib import Format
from pathlib import Path
from typing import get_args, get_overloads

import numpy as np
import pytest
from numpydoc.docscrape import get_doc_object
from numpydoc.validate import validate
from public_names import list_public_methods, list_public_objects

import fastrobust as fr
from fastrobust.regression.methods.registry import METHODS, MethodName

SOURCE = Path(fr.__file__).parent
MODULES = sorted(
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in SOURCE.rglob("*.py")
    if ">>> " in path.read_text("utf-8")
)
MODULES.append(fr.Status.__module__)
OBJECTS = list_public_objects()
MEMBERS = list_public_methods()
# numpydoc's codes: an unknown or misplaced section, no docstring or summary, an undocumented or
# unknown parameter, and no Returns section.
STRUCTURE_CODES = {"GL06", "GL07", "GL08", "SS01", "PR01", "PR02", "RT01"}
# These have no statistical method of their own to cite.
UNCITED = re.compile(
    r"fastrobust\.(plots\.\w+|datasets\.\w+|compare|get_include|fit_(batch|groups|rolling)"
    r"|covariance\.mcd_batch|mixture\.permute|simulation\.grid|Method|Loss)"
)


@pytest.mark.parametrize("name", MODULES)
def test_docstring_examples(name):
    results = doctest.testmod(
        importlib.import_module(name),
        extraglobs={"np": np, "fr": fr},
        optionflags=doctest.NORMALIZE_WHITESPACE,
    )
    assert results.attempted and not results.failed


def get_signature(item):
    return inspect.signature(item, annotation_format=Format.STRING)


def is_constructed_by_users(cls):
    return issubclass(cls, fr.Method | fr.Loss) or bool(get_doc_object(cls)["Parameters"])


def test_parameters_and_return_values_are_documented():
    problems = []
    for name, item in (OBJECTS | MEMBERS).items():
        codes = set(STRUCTURE_CODES)
        # Users do not construct a result, so it documents attributes instead of parameters.
        if inspect.isclass(item) and not is_constructed_by_users(item):
            codes -= {"PR01"}
        # The summary of an accessor without parameters describes its value.
        if name in MEMBERS and get_signature(item).parameters.keys() == {"self"}:
            codes -= {"RT01"}
        if item.__doc__ is None and inspect.getdoc(item):  # inherited
            continue
        problems += [(name, text) for code, text in validate(name)["errors"] if code in codes]
    assert problems == []


def test_every_public_name_has_an_example():
    assert [name for name, item in OBJECTS.items() if ">>> " not in item.__doc__] == []


def test_every_statistical_method_has_references():
    assert [
        name
        for name, item in OBJECTS.items()
        if (not inspect.isclass(item) or issubclass(item, fr.Method | fr.Loss))
        and not UNCITED.fullmatch(name)
        and not get_doc_object(item)["References"]
    ] == []


def test_options_are_literal_and_results_are_typed():
    untyped = []
    for name, item in (OBJECTS | MEMBERS).items():
        if inspect.isclass(item) and not is_constructed_by_users(item):
            continue
        signature = get_signature(item)
        untyped += [
            f"{name}({parameter.name})"
            for parameter in signature.parameters.values()
            if isinstance(parameter.default, str)
            and re.search(r"\b(str|Any)\b", parameter.annotation)
            and parameter.name not in ("label", "errors")  # free text; "t3" and the like
        ]
        if signature.return_annotation == "Any" and not get_overloads(item):
            untyped.append(name)
    assert untyped == []


def test_literal_names_are_those_accepted_at_run_time():
    assert get_args(MethodName.__value__) == tuple(METHODS)
    assert sorted(get_args(fr.datasets.DatasetName.__value__)) == sorted(fr.datasets.names())
