"""The docstrings of the public names, their examples, and the reference that is made from them."""

import doctest
import inspect
import runpy
from pathlib import Path

import autograd.numpy as np
import pytest

import engd_np as engd

WRITER = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "write_reference.py"))
DOCSTRINGS = {name: inspect.getdoc(value) for entries in WRITER["SECTIONS"].values() for name, value, _ in entries}
SHOWN = [name for name, docstring in DOCSTRINGS.items() if "Examples:" in docstring]


def test_the_reference_has_every_public_name_and_is_up_to_date():
    """If it isn't, run `python docs/write_reference.py`."""
    assert set(engd.__all__) <= DOCSTRINGS.keys()
    assert WRITER["PAGE"].read_text(encoding="utf-8") == WRITER["reference"]()


def test_all_names_but_the_plain_methods_have_examples():
    assert set(engd.__all__) - set(SHOWN) == {"Adam", "BFGS", "GD", "NGD", "Solution"}


@pytest.mark.parametrize("name", SHOWN)
def test_an_example_prints_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(DOCSTRINGS[name], {"engd": engd, "np": np}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted and not failed
