"""The verdict on an inversion: that on its states, given what was fitted, and whether the fit is at its minimum."""

from collections.abc import Mapping
from typing import TypeVar

import numpy as np

from .._adaptivity.request import Request
from .._core import Status
from .._evidence.comparison import as_reference
from .._evidence.diagnosis import Diagnosis
from .._evidence.report import report
from .._evidence.spread import errors_by_label
from .._evidence.validation import Review
from .._evidence.verdict import ACCURATE, FINAL, is_success
from .._io.record import Estimate, Record
from .linearisation import LinearisedInversion
from .sensitivities import point_of

T = TypeVar("T")


def _review(request: Request, linear: LinearisedInversion, of_states: Diagnosis) -> Review:
    """Return that of the forward problem, with its terms in their own places and the conditions beside them."""
    statement, inner = request.statement, of_states.review

    def in_place(by_term: Mapping[int, T]) -> dict[int, T]:
        return {statement.names.index(of_states.statement.names[term]): one for term, one in by_term.items()}

    residuals, defects = in_place(inner.residuals), in_place(inner.defects)
    for term, defect in zip(linear.inversion.conditions, linear.defects, strict=True):
        residuals[term] = point_of(linear.inversion, linear.iterate, term, request.assembler.backend).residual_norm
        defects[term] = defect
    return Review(residuals, defects, {}, places=in_place(inner.places))


def diagnosed(
    draft: Record, request: Request, status: Status, linear: LinearisedInversion, of_states: Diagnosis
) -> tuple[Record, Diagnosis]:
    statement, solution, inversion = request.statement, draft.approximation, linear.inversion
    forward, inner = of_states.statement, of_states.found
    places = [statement.index[unknown] for unknown in forward.unknowns]

    def estimate() -> Estimate | None:
        if not (found := inner.estimate()):
            return None
        return found._replace(reference=as_reference(solution, dict(zip(places, found.reference.parts, strict=True))))

    evidence = inner._replace(
        estimate=estimate,
        worst=places[inner.worst],
        free=tuple(places[index] for index in inner.free),
        is_conditional=True,
        idle=linear.idle,
        is_stationary=linear.is_at_minimum(has_ended=status in FINAL),
        equations_hold=inner.equations_hold and all(defect <= ACCURATE for defect in linear.defects),
    )
    evidence = request.gathered(lambda: evidence)

    of_levels = linear.errors_of_levels() if statement.parameters or linear.posterior.slack.size else {}
    indices = [statement.index[parameter] for parameter in statement.parameters]
    theta = np.array([solution.parts[index][1][0] for index in indices])
    errors = errors_by_label(statement, theta, np.array([of_levels[index] for index in indices]))
    undetermined = {statement.labels[index]: error for index, error in of_levels.items() if np.isinf(error)}
    backend, review = request.assembler.backend, _review(request, linear, of_states)
    energies = {term: point_of(inversion, linear.iterate, term, backend).energy for term in statement.misfits}
    lines = report(statement, solution, review, energies, errors if is_success(evidence) else {})
    diagnosis = Diagnosis(statement, status, review, evidence, errors | undetermined)
    return draft._replace(report=lines, errors=errors), diagnosis
