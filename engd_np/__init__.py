"""Energy natural gradient descent: Newton's method in a model's tangent space."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

if _TYPE_CHECKING:
    from ._api.arrays import least_squares, minimize
    from ._api.branches import follow
    from ._api.loading import load
    from ._api.modes import eigenmodes
    from ._api.problems import solve
    from ._api.solution import Solution
    from ._api.study import flow, objective
    from ._core import GD
    from ._language import (
        Ball,
        Box,
        Constant,
        Constraint,
        Ellipsoid,
        Energy,
        Field,
        Gaussian,
        Parameter,
        Points,
        Polygon,
        Problem,
        Residual,
        curl,
        div,
        grad,
        inside,
        integral,
        known,
        laplacian,
        normal,
        normal_derivative,
        tensor,
    )
    from ._methods import BFGS, ENGD, NGD, Adam

__version__ = "0.3.0"

__all__ = [
    "BFGS",
    "ENGD",
    "GD",
    "NGD",
    "Adam",
    "Ball",
    "Box",
    "Constant",
    "Constraint",
    "Ellipsoid",
    "Energy",
    "Field",
    "Gaussian",
    "Parameter",
    "Points",
    "Polygon",
    "Problem",
    "Residual",
    "Solution",
    "curl",
    "div",
    "eigenmodes",
    "flow",
    "follow",
    "grad",
    "inside",
    "integral",
    "known",
    "laplacian",
    "least_squares",
    "load",
    "minimize",
    "normal",
    "normal_derivative",
    "objective",
    "solve",
    "tensor",
]


_HOMES = {
    "_api.arrays": ("least_squares", "minimize"),
    "_api.branches": ("follow",),
    "_api.loading": ("load",),
    "_api.modes": ("eigenmodes",),
    "_api.problems": ("solve",),
    "_api.solution": ("Solution",),
    "_api.study": ("flow", "objective"),
    "_core": ("GD",),
    "_methods": ("BFGS", "ENGD", "NGD", "Adam"),
}
"""The module of each public name. All others are the language's."""


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not _TYPE_CHECKING:  # so that a type checker still reports a misspelt name

    def __getattr__(name: str) -> object:
        """Import each part of the package when one of its names is first used."""
        if name == "suite":
            return _import_module(".suite", __name__)
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = next((module for module, names in _HOMES.items() if name in names), "_language")
        globals()[name] = getattr(_import_module(f".{home}", __name__), name)
        return globals()[name]
