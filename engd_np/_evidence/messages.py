"""Why a run stopped, and what to do then, in words."""

from .._core import Status
from .verdict import FINAL


def on_stop(status: Status, subject: str = "The run") -> str:
    if status is Status.diverged:
        return "A step gave NaN or infinity, so the best earlier iterate is kept"
    predicates = {
        Status.converged: "converged",
        Status.stalled: "stopped making progress",
        Status.stopped: "was stopped",
    }
    return f"{subject} {predicates.get(status, f'reached {status}')}"


def advice_after(status: Status, otherwise: str = "") -> str:
    if status is Status.diverged:
        return "Use ENGD(), or a smaller step."
    return otherwise if status in FINAL else "Carry on with start=solution, or allow a larger budget."
