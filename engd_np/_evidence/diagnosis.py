"""The verdict on a problem's solution in words: where it fails, and what to do."""

from collections.abc import Mapping, Sequence
from math import isinf
from typing import NamedTuple

from .._assembly.statement import Statement, is_chosen
from .._core import Status
from .messages import advice_after, on_stop
from .validation import LOST_DEFECT, Review
from .verdict import ACCURATE, FINAL, Evidence, Finding, is_success

_MOST_COORDINATES = 6
"""A message names no more of a place."""


def _at(place: Mapping[str, float]) -> str:
    listed = [f"{name} = {value:.4g}" for name, value in place.items()]
    if len(listed) > _MOST_COORDINATES:
        listed[_MOST_COORDINATES - 1 :] = ["…"]
    return " near " + ", ".join(listed) if listed else ""


def on_hidden_feature(place: Mapping[str, float]) -> str:
    return f"it has stepped over a narrow feature of its terms{_at(place)}."


def on_wrong_space(corner: Mapping[str, float]) -> str:
    return (
        f"it is unverified: at the re-entrant corner{_at(corner)} the vector may be unbounded, and continuous fields "
        "then converge to something else. Solve for a potential, round the corner off, or use an Energy of strain."
    )


def undetermined(statement: Statement, errors: Mapping[str, float]) -> list[int]:
    return [index for index, label in enumerate(statement.labels) if isinf(errors.get(label, 0.0))]


def with_residuals(evidence: Evidence, statement: Statement, review: Review, can_fall: bool = False) -> Evidence:
    """Add what fresh points show.

    Beside a fit they count even with an estimate, as the correction can't tell equations that contradict each other
    from noise. The caller may know that a fit `can_fall`, whatever its decrement.
    """
    unjudged = statement.must_hold if evidence.finding in (Finding.FITTED, Finding.UNCHECKED) else evidence.unjudged
    is_lost = statement.is_fit and not review.defect <= LOST_DEFECT
    return evidence._replace(
        equations_hold=not is_lost and set(unjudged).isdisjoint(review.failing),
        is_stationary=not evidence.rests_on_fit or (review.stationarity <= 1 and not can_fall),
    )


class Diagnosis(NamedTuple):
    statement: Statement
    status: Status
    review: Review
    found: Evidence
    errors: Mapping[str, float] = {}
    """The standard error of each parameter."""
    reason: str = ""
    """Why refinement ended, if it did so short of tol."""
    on_cells: bool = True
    may_refine: bool = True
    """Whether the method is one for which the library chooses cells."""
    overfitted: Sequence[int] = ()
    """The terms that hold far better on the solver's points than on fresh ones."""
    underfitted: Mapping[int, float] = {}
    """The misfits that are more than noise, as shares of their data's variation."""
    is_zero: bool = False
    """Whether every field is."""

    @property
    def message(self) -> str:
        found = self.found
        stop = "The run stopped refining" if self.reason else on_stop(self.status)
        sentences = [f"{stop}; {self._success_message()}." if is_success(found) else f"{stop}, but {self._fault()}"]
        if found.finding is Finding.UNCHECKED:
            sentences.append(f"There is no error estimate, as {found.why}. {found.remedy}")
        if found.finding is Finding.FAR:
            sentences.append("So far from a solution, only residuals were checked.")
        if found.free and found.finding is Finding.ESTIMATED and not found.idle:
            how = "a constant" if found.is_level else "a change"
            sentences.append(f"The solution is not unique: no term notices {how} in {self._labels(found.free)}.")
        if loose := [index for index in undetermined(self.statement, self.errors) if index not in found.idle]:
            sentences.append(f"The data don't determine {self._labels(loose)}: fix one of them, or add other data.")
        if self.is_zero and is_success(found):
            sentences.append("Every field is zero: for another solution, add a load, a norm or a guess (start=).")
        elif self.is_zero:
            sentences.append("Every field is zero.")
        if self.reason:
            sentences.append(f"It went no further, as {self.reason}.")
        return " ".join(sentences)

    def _labels(self, unknowns: Sequence[int]) -> str:
        return ", ".join(repr(self.statement.labels[index]) for index in unknowns)

    def _names(self, terms: Sequence[int]) -> str:
        return ", ".join(repr(self.statement.names[term]) for term in terms)

    def _success_message(self) -> str:
        found, fits = self.found, self._names(self.statement.misfits + self.statement.energies)
        settled = f"{fits} is negligible, and still falling" if found.is_falling else f"{fits} is stationary"
        if found.finding is Finding.ESTIMATED:
            how = "under" if found.is_deferred else "about"
            if found.is_conditional:
                error = f"the error of the equations' solution is {how} {found.error:.0e} of its variation"
                return f"{settled}, and given what was fitted, {error}"
            return f"its error is {how} {found.error:.0e} of each unknown's variation"
        clauses = []
        if self.review.defects:
            clauses.append(f"every equation holds on fresh points (largest defect {self.review.defect:.1e})")
        if fits:
            clauses.append(settled)
        return " and ".join(clauses)

    def _misses(self) -> str:
        """Name the equations that fail on fresh points, or else the one that comes nearest to it."""
        defects, places = self.review.defects, self.review.places
        terms = self.review.failing or sorted(defects, key=defects.__getitem__)[-1:]
        listed = [f"{self._names([term])} (defect {defects[term]:.1e}{_at(places.get(term, {}))})" for term in terms]
        return f" The largest residuals are in {', '.join(listed)}." if listed else ""

    def _fault(self) -> str:
        found, statement = self.found, self.statement
        if found.idle and self.status in FINAL:
            fault = f"it is on a plateau: no slope shows where {self._labels(found.idle)} should be."
            return f"{fault} Start where the model meets the data, and smooth any step."
        match found.finding:
            case Finding.NO_MINIMUM:
                if found.free:
                    how = f"as {self._labels(found.free)} moves freely"
                    remedy = "Add a support or a condition, or balance the load."
                else:
                    how = "from this state"
                    remedy = "Check its signs and its load; if it has one elsewhere, give a guess (start=)."
                return f"{self._names(statement.energies)} has no minimum: it keeps falling {how}. {remedy}"
            case Finding.NO_SOLUTION:
                remedy = "Check that the conditions agree with each other and with the sources"
                fold = ", and that no coefficient is past a fold; a guess (start=) may find a distant solution."
                remedy += fold if statement.is_nonlinear else ", and that no coefficient is on a resonance."
                fault = "the equations seem to have no solution: a residual is left that no finer model removes."
                return f"{fault}{self._misses()} {remedy}"
            case Finding.NOT_UNIQUE if found.place:
                fault = (
                    f"no condition holds on the boundary{_at(found.place)}, where {self._labels(found.free)} needs one"
                )
                return f"the solution is not unique: {fault}. Add the missing condition."
            case Finding.UNCHECKED if found.equations_hold:
                return "it is unverified: its residuals are small, and only they were checked."
            case Finding.NOT_UNIQUE if statement.pairings and not self.review.failing:
                return (
                    f"working precision doesn't determine it: it has the conditions that it needs, yet "
                    f"{self._labels(found.free)} can change and no term notices. Move off any resonance or fold; "
                    "if it grows by ten digits or more in time, write its start with .at(...)."
                )
            case Finding.NOT_UNIQUE if not self.review.failing:
                return (
                    f"the solution is not unique: {self._labels(found.free)} can change, and no term notices it to "
                    "working precision. Add the missing condition, or move off the resonance."
                )
            case Finding.NOT_UNIQUE:
                return (
                    f"to working precision the solution is not unique, or there is no solution.{self._misses()} "
                    "Add any missing condition, or move off the resonance."
                )
            case Finding.OUT_OF_TIME:
                remedy = "Carry on with start=solution, which always gets one."
                fault = "it has no verdict: max_time left no room for an error estimate, which waits until you ask."
                return f"{fault}{self._misses()} {remedy}"
            case Finding.HIDDEN:
                fault = on_hidden_feature(found.place)
                remedy = "Widen the feature, or state it as a condition between two fields, one on each side."
                return f"{fault} {advice_after(self.status, remedy)}"
            case Finding.WRONG_SPACE:
                return on_wrong_space(found.place)
            case Finding.UNRESOLVED if self.status not in FINAL:
                fault = "it is still far from a solution."
            case Finding.UNRESOLVED:
                fault = "it is not resolved: finer cells don't mend its residual, or move it too far to tell its error."
            case Finding.ESTIMATED if found.is_local:
                fault = f"the error of {self._labels([found.worst])} is about {found.error:.0e} of its size"
                fault += f"{_at(found.place)}, where it has decayed."
            case Finding.ESTIMATED if not found.is_accurate:
                where = f", and is largest{_at(found.place)}" if found.place else ""
                fault = (
                    f"the error of {self._labels([found.worst])} is about {found.error:.0e} of its variation, where a "
                    f"success has {ACCURATE:g}{where}."
                )
            case _ if not found.equations_hold or (self.review.failing and not found.is_accurate):
                fault = "the equations don't hold on fresh points."
            case _ if self.underfitted:
                missed = f"misses {max(self.underfitted.values()):.0e} of its data's variation"
                fault = f"{self._names(list(self.underfitted))} {missed}, and too smoothly for noise."
            case _:
                fault = f"{self._names(statement.misfits + statement.energies)} is not stationary."
        return f"{fault}{self._misses()} {advice_after(self.status, self._remedy())}"

    def _remedy(self) -> str:
        """Return advice for a run that ended by itself, so that a larger budget would change nothing."""
        statement, is_estimated = self.statement, self.found.finding is Finding.ESTIMATED
        fields = statement.all_fields
        if given := [term for term in self.overfitted if statement.terms[term].points is not None]:
            return f"{self._names(given)} holds only on its own points: raise points=, or leave it out."
        if self.on_cells and is_estimated and self.status is Status.converged and self.found.equations_hold:
            return "Give a smaller tol; if it is near round-off already, the problem amplifies rounding errors."
        if self.on_cells and statement.energies:
            return "Try tol=0 with a max_time, or a guess (start=)."
        if self.on_cells:
            return "Try tol=0 with a max_time, a guess (start=), or an Energy in the place of residuals."
        if any(field._formula for field in fields):
            return "Give your function more freedom or another theta0, or use a plain Field."
        if not is_estimated:
            return "Try a wider or deeper network (hidden=), more points=, a guess (start=) or another seed."
        if not all(is_chosen(field) and not field._activation for field in fields):
            return "Leave out hidden= and activation=, so that the library may use cells; or try a larger network."
        return "Try a guess (start=) or a smaller tol." if self.may_refine else "Use ENGD(), and leave out adapt=."
