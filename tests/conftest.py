import os
import sys

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the tests run side by side
os.environ.setdefault("MPLBACKEND", "Agg")

import pytest
import standin
from hypothesis import settings

from engd_np._backend import get_backend

settings.register_profile("quick", max_examples=12, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail the GPU tests where they would be skipped")


@pytest.fixture
def stand_in(monkeypatch):
    for name, module in standin.MODULES.items():
        monkeypatch.setitem(sys.modules, name, module)
    return standin.cupy


@pytest.fixture(params=["stand-in", pytest.param("gpu", marks=pytest.mark.gpu)])
def cupy(request):
    """What `backend="cupy"` will use."""
    if request.param == "stand-in":
        return request.getfixturevalue("stand_in")
    try:
        return get_backend("cupy").xp
    except RuntimeError as error:
        reason = str(error)
    return (pytest.fail if request.config.getoption("--require-gpu") else pytest.skip)(reason)
