"""Version 2 of a solution's content. The strings here, and in the models' `saved_fields`, are the format.

Only `state` holds private names. Where they no longer fit, it is left out and the rest still opens.
"""

from typing import Any

from .._discretisation import Discretisation
from .._geometry import Rule
from .._models import MODELS, Model
from .._resumable import REVISION, STATES
from .record import Record, Signature

Document = dict[str, Any]


def document(saved: Record) -> Document:
    signature = saved.signature
    unknowns = zip(signature.labels, signature.named, signature.bounds, strict=True)
    return {
        "theta": saved.theta,
        "energy": saved.energy,
        "status": saved.status,
        "success": saved.success,
        "message": saved.message,
        "route": saved.route,
        "history": saved.history,
        "report": saved.report,
        "standard_errors": dict(saved.errors),
        "method": saved.method,
        "adapt": saved.adapt,
        "problem": {
            "terms": signature.terms,
            "structure": signature.structure,
            "unknowns": [{"label": label, "is_named": named, "bounds": bounds} for label, named, bounds in unknowns],
            "fingerprint": signature.fingerprint,
        },
        "discretisation": saved.chosen and _from_discretisation(saved.chosen),
        "state": {"revision": REVISION, "content": _from_state(saved.state)},
    }


def record(content: Document) -> Record:
    problem, unknowns = content["problem"], content["problem"]["unknowns"]
    signature = Signature(
        fingerprint=problem["fingerprint"],
        terms=tuple(problem["terms"]),
        structure=tuple(problem["structure"]),
        labels=tuple(one["label"] for one in unknowns),
        named=tuple(one["is_named"] for one in unknowns),
        bounds=tuple({name: (low, high) for name, (low, high) in one["bounds"].items()} for one in unknowns),
    )
    try:
        state = _to_state(content["state"]["content"]) if content["state"]["revision"] == REVISION else None
    except KeyError:
        state = None
    return Record(
        theta=content["theta"],
        energy=content["energy"],
        status=content["status"],
        success=content["success"],
        message=content["message"],
        route=content["route"],
        history=content["history"],
        report=tuple(content["report"]),
        errors=content["standard_errors"],
        method=content["method"],
        adapt=content["adapt"],
        signature=signature,
        chosen=content["discretisation"] and _to_discretisation(content["discretisation"]),
        state=state,
    )


def _from_discretisation(chosen: Discretisation) -> Document:
    return {
        "seed": chosen.seed,
        "models": [_from_model(model) for model in chosen.models],
        "points": chosen.counts,
        "added_points": [rule and {"coordinates": rule.points, "weights": rule.mean} for rule in chosen.added],
        "weights": chosen.weights,
        "multipliers": chosen.multipliers,
        "ridges": chosen.ridges,
        "integral_density": chosen.density,
        "time_window": chosen.window,
        "penalty": chosen.penalty,
        "draw": chosen.draw,
    }


def _to_discretisation(content: Document) -> Discretisation:
    return Discretisation(
        seed=content["seed"],
        models=tuple(map(_to_model, content["models"])),
        counts=tuple(content["points"]),
        added=tuple(
            one and Rule(one["coordinates"], one["weights"], one["weights"]) for one in content["added_points"]
        ),
        weights=tuple(content["weights"]),
        multipliers=tuple(content["multipliers"]),
        ridges=tuple(content["ridges"]),
        density=content["integral_density"],
        window=content["time_window"],
        penalty=content["penalty"],
        draw=content["draw"],
    )


def _from_model(model: Model) -> Document:
    kind = next(name for name, one in MODELS.items() if one is type(model))
    return {"kind": kind} | {key: getattr(model, attribute) for key, attribute in model.saved_fields.items()}


def _to_model(content: Document) -> Model:
    kind = MODELS[content["kind"]]
    return kind(**{attribute: _to_state(content[key]) for key, attribute in kind.saved_fields.items()})


def _from_state(value: Any) -> Any:
    if isinstance(value, Discretisation):
        return {"discretisation": _from_discretisation(value)}
    if hasattr(value, "_asdict"):
        return {
            "kind": type(value).__name__,
            "fields": {name: _from_state(one) for name, one in value._asdict().items()},
        }
    return value


def _to_state(value: Any) -> Any:
    if not isinstance(value, dict):
        return tuple(value) if isinstance(value, list) else value
    if "discretisation" in value:
        return _to_discretisation(value["discretisation"])
    kind = STATES[value["kind"]]
    if set(kind._fields) != set(value["fields"]):
        raise KeyError(value["kind"])
    return kind(**{name: _to_state(one) for name, one in value["fields"].items()})
