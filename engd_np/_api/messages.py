"""Why a run stopped, and what it found, in words."""

from collections.abc import Iterable, Mapping, Sequence
from math import isclose

from .._adaptivity import Review
from .._core import Status
from .._discretisation import Role, Statement
from .._estimate import FINAL
from .._models import Model, Number
from .._settings import Verdict

_MOST_LISTED = 8
STOPS = {
    Status.converged: "The run converged",
    Status.stalled: "The run stopped making progress",
    Status.diverged: "A step gave NaN or infinity, so the best earlier iterate is kept",
    Status.max_iterations: "The run reached max_iterations",
    Status.max_time: "The run reached max_time",
    Status.stopped: "The run was stopped",
}


def advice(status: Status, otherwise: str) -> str:
    if status in (Status.max_iterations, Status.max_time, Status.stopped):
        return "Carry on with start=solution, or allow a larger budget."
    return "Use ENGD(), or a smaller step." if status is Status.diverged else otherwise


def unjudged(reason: str) -> str:
    return f"This is the best iterate, but it has no verdict: {reason}. Carry on with start=solution."


def unjudged_mode(reason: str) -> str:
    return f"This is the latest that the search found, but it has no verdict: {reason}."


def on_unfinished_fit(status: Status) -> str:
    return f"{STOPS[status]} before any march had reached the end of time, so there is no verdict. {advice(status, '')}"


def on_function(status: Status, success: bool, held: Sequence[int]) -> str:
    """`held` are the entries of θ that are at a bound."""
    if success:
        indices = sorted(set(held))
        listed = f"theta{indices}" if len(indices) <= _MOST_LISTED else f"{len(indices)} entries of theta"
        return f"{STOPS[status]}, at a stationary point{f', with {listed} at a bound' * bool(held)}."
    return f"{STOPS[status]}, but not at a stationary point. {advice(status, 'Try another theta0.')}"


def on_march(status: Status, place: str, unbounded: Sequence[str]) -> str:
    """For windows that end early, at this `place`. If they gave out, any `unbounded` fields are why."""
    kept = "What came before is kept, and later values are NaN."
    if status is not Status.stalled:
        return f"{STOPS[status]} at {place}. {kept} {advice(status, '')}"
    if unbounded:
        listed = ", ".join(map(repr, unbounded))
        return f"The solution blows up at {place}, where {listed} or a derivative grows without bound. {kept}"
    return (
        f"The solution can't be continued beyond {place}: no window is short enough there. {kept} Check that the "
        "equations are finite and can be solved for their highest derivatives, and that no switch flips to and fro."
    )


def on_mode(status: Status, success: bool, error: float, is_in_turn: bool, reason: str, is_on_cells: bool) -> str:
    """`reason` is why refinement ended short of tol, if it did."""
    stop = "The search stopped refining" if reason else STOPS[status].replace("The run", "The search")
    more = f" It went no further, as {reason}." * bool(reason)
    if success:
        return f"{stop}; this mode's error is about {error:.0e}.{more}"
    if status not in FINAL:
        return f"{stop}, but this mode is not yet settled: its error is about {error:.0e}. Allow a larger budget."
    if not is_in_turn:
        return f"{stop}, but finer cells show a nearer mode that it lacks. Ask for more modes, or give near=.{more}"
    if error <= Verdict.accurate:
        return f"{stop}, but this mode fails its equations: there is a condition too many, or a Jordan block.{more}"
    remedy = "Check that the conditions are complete, or try tol=0" if is_on_cells else "Try a larger or a plain Field"
    return (
        f"{stop}, but this mode's error is about {error:.0e}, where a success has {Verdict.accurate:g}. {remedy}.{more}"
    )


def labels_by_model(labelled: Iterable[tuple[str, Model]]) -> dict[str, list[str]]:
    """Under each model's description."""
    found: dict[str, list[str]] = {}
    for label, model in labelled:
        found.setdefault(model.describe(), []).append(label)
    return found


def on_models(statement: Statement, models: Sequence[Model]) -> list[str]:
    fields = (pair for pair in zip(statement.labels, models, strict=True) if not isinstance(pair[1], Number))
    return [f"{', '.join(labels)}: {model}" for model, labels in labels_by_model(fields).items()]


def report(
    statement: Statement,
    review: Review,
    term_energies: Mapping[int, float],
    numbers: Mapping[str, float],
    errors: Mapping[str, float],
) -> tuple[str, ...]:
    """`term_energies` are those of the misfits and energies, unweighted."""
    lines = {}
    for term, (name, role) in enumerate(zip(statement.names, statement.roles, strict=True)):
        if role is Role.ENERGY:
            lines[name] = f"energy {term_energies[term]:.12g}"
        elif role is Role.MISFIT:
            lines[name] = f"rms misfit {(2 * term_energies[term]) ** 0.5:.2e}"
            if errors and (stated := statement.terms[term]).weight:
                noise = (len(stated._given or ()) / stated.weight) ** 0.5
                lines[name] += (
                    f"; weight={stated.weight:g} was read as known noise of {noise:.2e}, on which each ± rests"
                )
        else:
            defect = f", defect {review.defects[term]:.1e}" if term in review.defects else ""
            lines[name] = f"rms residual {review.residuals[term]:.2e}{defect}"
    bounds = {
        label: getattr(one, "bounds", ()) for label, one in zip(statement.labels, statement.unknowns, strict=True)
    }
    width = max(map(len, lines))
    values = [
        f"{label} = {value:.10g}"
        + (f" ± {errors[label]:.2g}" if label in errors else "")
        + " (at a bound)" * any(isclose(value, bound, rel_tol=1e-14) for bound in bounds[label])
        for label, value in numbers.items()
    ]
    return (*(f"{name:<{width}}  {line}" for name, line in lines.items()), *values)
