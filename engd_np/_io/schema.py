"""A solution's content: JSON objects, each with its `kind`. Version 2 lacks some kinds and keys of version 3.

The keys here, and those in the models' `saved_fields`, are the format. The attributes that they stand
for may be renamed freely. Only `state` holds private names; where they no longer fit, it is left out.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from importlib import import_module
from operator import attrgetter
from pkgutil import iter_modules
from typing import Any, NamedTuple

import numpy as np

from .._assembly.discretisation import Discretisation
from .._assembly.materials import SplitMesh
from .._backend import HostArray
from .._geometry import Mesh, Rule, Slabs, TotalDegreeCell
from .._models import MODELS, Approximation, Model
from .._nesting import Nesting
from .._resumable import REVISION, STATES
from .record import BranchRecord, Estimate, Rates, Record, Signature

_PACKAGES_WITH_KINDS = (
    "_adaptivity",
    "_functions",
    "_networks",
    "_cells",
    "_elements",
    "_time",
    "_paths",
    "_scattered",
    "_steady",
    "_inverse",
    "_surrogates",
)
"""Their models and states make themselves known when they are imported, and a file may hold any of them."""


class _Kind(NamedTuple):
    type: type
    keys: Mapping[str, str]
    """The attribute that each key stands for."""
    make: Callable[..., Any] | None = None
    """It takes the values by their attributes' last names. By default it is the type."""


def _estimate(models: tuple[Model, ...], theta: HostArray, **others: Any) -> Estimate:
    return Estimate(Approximation(models, theta), **others)


def _rates(constant: int, models: tuple[Model, ...], theta: HostArray) -> Rates:
    return Rates(constant, Approximation(models, theta))


def _discretisation(models: tuple[Model, ...], **others: Any) -> Discretisation:
    """Its θ is the solution's, which `_record` puts in."""
    return Discretisation(Approximation(models, np.empty(0)), **others)


def _record(theta: HostArray, discretisation: Discretisation | None, **others: Any) -> Record:
    return Record(theta=theta, discretisation=discretisation and discretisation.at(theta), **others)


def _keys(*same: str, **other: str) -> dict[str, str]:
    return {key: key for key in same} | other


_KINDS = {
    "solution": _Kind(
        Record,
        _keys("theta", "energy", "status", "success", "message", "route", "history", "report", "method", "adapt")
        | _keys(
            "discretisation",
            "nesting",
            "estimate",
            "tol",
            "is_mode",
            "rates",
            standard_errors="errors",
            problem="signature",
        ),
        _record,
    ),
    "estimate": _Kind(
        Estimate,
        _keys("constants", models="reference.models", theta="reference.theta", relative_error="relative"),
        _estimate,
    ),
    "branch": _Kind(BranchRecord, _keys("solutions", "constant", "folds", "success", "message")),
    "rates": _Kind(Rates, _keys("constant", models="approximation.models", theta="approximation.theta"), _rates),
    "problem": _Kind(
        Signature,
        _keys("terms", "structure", "labels", "named", "bounds", "unbounded", "constants", "solids", "fingerprint")
        | _keys(written_terms="groups", compound_unknowns="compounds"),
    ),
    "discretisation": _Kind(
        Discretisation,
        _keys("seed", "models", "draw", "weights", "multipliers", "penalty", "ridges", "relaxations")
        | _keys("pulls", "inertia", "corners")
        | _keys(points="counts", added_points="added", integral_density="density", collocated="is_collocated"),
        _discretisation,
    ),
    "mesh": _Kind(Mesh, _keys("boxes", "degrees")),
    "total_degree_cell": _Kind(TotalDegreeCell, _keys("boxes", "degrees")),
    "split_mesh": _Kind(SplitMesh, _keys("boxes", "degrees", "materials", "names", "constructions", "codes")),
    "slabs": _Kind(Slabs, _keys("boxes", "degrees", "time_axis")),
    "points": _Kind(Rule, _keys("measure", "mean", coordinates="points")),
    "nesting": _Kind(Nesting, _keys("container", "shape", "keys", "items")),
}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "solution": {"nesting": None, "estimate": None, "tol": 0.0, "is_mode": False, "rates": []},
    "estimate": {"constants": []},
    "problem": {"written_terms": {}, "compound_unknowns": {}, "unbounded": [], "constants": [], "solids": []},
    "Front": {"origin": None},
    "WindowStart": {"origin": None},
    "Concessions": {"work": 0.0, "recent_work": 0.0, "recent_share": 0.0},
    "discretisation": {"relaxations": [], "pulls": [], "inertia": 0.0, "collocated": False, "corners": []},
}
"""For the keys that earlier files lack."""
_UNUSED = {"time_window", "rounds"}
"""Keys of earlier files on which no value depends."""
_EARLIER_NAMES = {
    "Front": "WindowStart",
    "Sizes": "FieldSizes",
    "Concessions": "RelaxedTolerances",
    "concessions": "relaxed",
}
"""Those of a march's states in release 0.2. A march can't carry on from θ alone, so they are still read."""


def _kinds_of_solution() -> dict[str, _Kind]:
    return {name: _Kind(model, model.saved_fields) for name, model in MODELS.items()} | _KINDS


def _kinds_of_state() -> dict[str, _Kind]:
    return _kinds_of_solution() | {name: _Kind(state, _keys(*state._fields)) for name, state in STATES.items()}


def _encoded(whole: Any, kinds: Mapping[str, _Kind]) -> Any:
    names = {kind.type: name for name, kind in kinds.items()}

    def encoded(value: Any) -> Any:
        if type(value) is tuple:
            return list(map(encoded, value))
        if type(value) not in names:
            return value
        name = names[type(value)]
        return {"kind": name} | {key: encoded(attrgetter(path)(value)) for key, path in kinds[name].keys.items()}

    return encoded(whole)


def _decoded(value: Any, kinds: Mapping[str, _Kind]) -> Any:
    if isinstance(value, list):
        return tuple(_decoded(item, kinds) for item in value)
    if not (isinstance(value, dict) and isinstance(value.get("kind"), str)):
        return value
    name: str = value["kind"]
    kind = kinds[_EARLIER_NAMES.get(name, name)]
    value = _DEFAULTS.get(name, {}) | {_EARLIER_NAMES.get(key, key): entry for key, entry in value.items()}
    if not (value.keys() ^ {"kind", *kind.keys}) <= _UNUSED - kind.keys.keys():
        raise KeyError(f"the entries of a {value['kind']}")
    arguments = {path.rpartition(".")[2]: _decoded(value[key], kinds) for key, path in kind.keys.items()}
    return (kind.make or kind.type)(**arguments)


@cache
def _import_all_kinds() -> None:
    for name in _PACKAGES_WITH_KINDS:
        package = import_module(f"..{name}", __package__)
        for module in iter_modules(package.__path__):
            import_module(f".{module.name}", package.__name__)


def document(saved: Record | BranchRecord) -> dict[str, Any]:
    if isinstance(saved, BranchRecord):
        return {"branch": _encoded(saved, _kinds_of_solution())}
    solution = _encoded(saved.settled(), _kinds_of_solution())
    return {"solution": solution, "state": _encoded(saved.state, _kinds_of_state()), "state_revision": REVISION}


def record(content: Mapping[str, Any]) -> Record | BranchRecord:
    _import_all_kinds()
    if "branch" in content:
        branch: BranchRecord = _decoded(content["branch"], _kinds_of_solution())
        return branch
    saved: Record = _decoded(content["solution"], _kinds_of_solution())
    if content["state_revision"] == REVISION:
        with suppress(KeyError):
            return saved._replace(state=_decoded(content["state"], _kinds_of_state()))
    return saved
