"""Version 2 of a solution's content: JSON objects, each with its `kind`.

The keys here, and those in the models' `saved_fields`, are the format. The attributes that they stand
for may be renamed freely. Only `state` holds private names; where they no longer fit, it is left out.
"""

from collections.abc import Mapping
from typing import Any

from .._discretisation import Discretisation
from .._estimate import Estimate
from .._geometry import Mesh, Rule, Slabs, TotalDegreeCell
from .._models import MODELS
from .._nesting import Nesting
from .._resumable import REVISION, STATES
from .record import Record, Signature

_KINDS: dict[str, tuple[type, Mapping[str, str]]] = {
    "solution": (
        Record,
        {"theta": "theta", "energy": "energy", "status": "status", "success": "success", "message": "message"}
        | {"route": "route", "history": "history", "report": "report", "standard_errors": "errors"}
        | {"method": "method", "adapt": "adapt", "problem": "signature", "discretisation": "chosen"}
        | {"nesting": "nesting", "estimate": "estimate"},
    ),
    "estimate": (Estimate, {"models": "models", "theta": "theta", "relative_error": "relative"}),
    "problem": (
        Signature,
        {"terms": "terms", "structure": "structure", "labels": "labels", "named": "named", "bounds": "bounds"}
        | {"fingerprint": "fingerprint", "written_terms": "groups", "compound_unknowns": "compounds"},
    ),
    "discretisation": (
        Discretisation,
        {"seed": "seed", "models": "models", "points": "counts", "added_points": "added", "draw": "draw"}
        | {"weights": "weights", "multipliers": "multipliers", "penalty": "penalty", "ridges": "ridges"}
        | {"integral_density": "density", "relaxations": "relaxations"},
    ),
    "mesh": (Mesh, {"boxes": "boxes", "degrees": "degrees"}),
    "total_degree_cell": (TotalDegreeCell, {"boxes": "boxes", "degrees": "degrees"}),
    "slabs": (Slabs, {"boxes": "boxes", "degrees": "degrees", "time_axis": "time_axis"}),
    "points": (Rule, {"coordinates": "points", "measure": "measure", "mean": "mean"}),
    "nesting": (Nesting, {"container": "container", "shape": "shape", "keys": "keys", "items": "items"}),
}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "solution": {"nesting": None, "estimate": None},
    "problem": {"written_terms": {}, "compound_unknowns": {}},
    "discretisation": {"relaxations": []},
}
"""For the keys that version 1 lacks."""
_UNUSED = {"time_window"}
"""Keys of earlier files on which no value depends."""


def _kinds() -> dict[str, tuple[type, Mapping[str, str]]]:
    states = {name: (state, {field: field for field in state._fields}) for name, state in STATES.items()}
    return states | {name: (model, model.saved_fields) for name, model in MODELS.items()} | _KINDS


def document(saved: Record) -> dict[str, Any]:
    kinds = {kind: (name, keys) for name, (kind, keys) in _kinds().items()}

    def encoded(value: Any) -> Any:
        if type(value) not in kinds:
            return list(map(encoded, value)) if type(value) is tuple else value
        name, keys = kinds[type(value)]
        return {"kind": name} | {key: encoded(getattr(value, attribute)) for key, attribute in keys.items()}

    return {"solution": encoded(saved.settled()), "state": encoded(saved.state), "state_revision": REVISION}


def record(content: Mapping[str, Any]) -> Record:
    kinds = _kinds()

    def decoded(value: Any) -> Any:
        if not (isinstance(value, dict) and isinstance(value.get("kind"), str)):
            return tuple(map(decoded, value)) if isinstance(value, list) else value
        (kind, keys), value = kinds[value["kind"]], _DEFAULTS.get(value["kind"], {}) | value
        if set(value) - _UNUSED != {"kind", *keys}:
            raise KeyError(f"the entries of a {value['kind']}")
        return kind(**{attribute: decoded(value[key]) for key, attribute in keys.items()})

    saved: Record = decoded(content["solution"])
    try:
        return saved._replace(state=decoded(content["state"]) if content["state_revision"] == REVISION else None)
    except KeyError:
        return saved
