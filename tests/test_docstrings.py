"""The examples in the docstrings of the public names."""

import doctest

import autograd.numpy as np
import pytest

import engd_np as engd

SHOWN = [name for name in engd.__all__ if "Examples:" in (getattr(engd, name).__doc__ or "")]


def test_the_names_that_a_first_program_needs_have_examples():
    assert {"solve", "least_squares", "minimize", "Field", "Parameter", "Residual", "Energy", "Problem"} <= set(SHOWN)


@pytest.mark.parametrize("name", SHOWN)
def test_an_example_prints_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(getattr(engd, name).__doc__, {"engd": engd, "np": np}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted and not failed
