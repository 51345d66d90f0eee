import os
import sys

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the tests run side by side
os.environ.setdefault("MPLBACKEND", "Agg")

import cupy_on_cpu
import pytest
import standin
from hypothesis import settings

from engd_np._backend import get_backend

settings.register_profile("quick", max_examples=12, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail the GPU tests where they would be skipped")
    parser.addoption("--cupy-on-cpu", action="store_true", help="run the GPU tests on the real CuPy, without a GPU")


def pytest_configure(config):
    if config.getoption("--cupy-on-cpu"):
        cupy_on_cpu.install()
        config.option.require_gpu = True


@pytest.fixture
def brief_references(monkeypatch):
    """Saving a run that was cut short would otherwise solve its whole problem, for the error estimate."""
    for name in ("_LITTLE_WORK", "SPARE_WORK"):
        monkeypatch.setattr(f"engd_np._steady.reference.{name}", 0.2)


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
