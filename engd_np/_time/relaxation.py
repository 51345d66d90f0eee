"""The digits that a march gives up, as they would take much longer."""

from .._backend import SOLVE_ROUNDING
from .._geometry import Mesh
from .._work import worth_in_time
from .evolution import Evolution
from .remeshing import HALF_DIGIT, HYSTERESIS, WORTHWHILE, affordable, size_of, work_of_window
from .window import RelaxedTolerances, Span, WindowStart
from .window_errors import ROUGHEST, WindowErrors

_MOST_RELAXED = 1e-2
"""With a larger error at a jump that travels, the result would show nothing."""
_LIMITING = 0.01
"""If the tail in time is a smaller share of its tolerance, something else keeps the windows short."""
_SETTLED = 5
"""So many rough windows, and so many lengths after an onset, show that the fields stay rough."""
_NONLINEAR_WORK = 2
"""Newton's further iterations make a window take so many times as long."""
_MEMORY = 0.8
"""Each window counts so much less than the next in the pace of the work."""
_HORIZON = 3
"""That pace is expected to last so many times the time since the last onset. After one, windows grow for a while."""
_SHRINKING = 0.9
"""Windows under this share of their recent mean may be nearing a blow-up, whose time needs its digits."""
_EASING = 1.5
"""A tolerance rises by this factor for each window, as the pace shows the effect only after a few."""


def charged(evolution: Evolution, start: WindowStart) -> RelaxedTolerances:
    """Return a start's tolerances with the work of one more try at its window."""
    relaxed = start.relaxed
    work = work_of_window(evolution.dimension, start.state.shape[-1], evolution.order)
    if not evolution.is_linear:
        work *= _NONLINEAR_WORK
    return relaxed._replace(work=relaxed.work + work, recent_work=relaxed.recent_work + work)


def for_another_try(
    start: WindowStart, found: WindowErrors, least: float, tol: float
) -> tuple[tuple[Mesh, ...], RelaxedTolerances]:
    """Return finer meshes for the same window, if its error is above `least` and they are affordable."""
    relaxed = start.relaxed
    least = max(least, found.floor, relaxed.to_size)
    if not found.error > max(least, HALF_DIGIT * relaxed.to_size):
        return start.meshes, relaxed
    meshes, level = affordable(found.in_cells, least, tol, may_merge=False)
    if level > least:
        relaxed = relaxed._replace(to_size=level)
    return meshes if found.error > level else start.meshes, relaxed


def _relaxed_for_windows(
    evolution: Evolution, start: WindowStart, span: Span, found: WindowErrors
) -> RelaxedTolerances:
    """Where the degrees in time hardly fall off and the windows keep their length, each digit multiplies the work.

    Elsewhere a digit costs less, but is still given up if the march would take longer than it is worth.
    """
    relaxed = start.relaxed
    is_rough = found.is_flat and found.excess[-2:].max() > _LIMITING
    if is_rough and span.age > _SETTLED * span.share and span.share > relaxed.share / 2:
        relaxed = relaxed._replace(rough=relaxed.rough + 1)
    else:
        relaxed = relaxed._replace(rough=0, share=span.share)

    share = relaxed.recent_share + span.share
    ahead = min(1 - evolution.share(span.end), _HORIZON * span.age)
    outlook = relaxed.work + relaxed.recent_work * ahead / share
    relaxed = relaxed._replace(recent_work=_MEMORY * relaxed.recent_work, recent_share=_MEMORY * share)

    whole_work = work_of_window(evolution.dimension, start.state.shape[-1], evolution.order) / span.share
    if relaxed.rough >= _SETTLED and whole_work > worth_in_time(found.floor):
        level = min(max(found.floor, found.tail) * HALF_DIGIT, _MOST_RELAXED)
        return relaxed._replace(to_windows=level, rough=relaxed.rough // 2)
    is_shrinking = span.share < _SHRINKING * (1 - _MEMORY) * share
    if not is_shrinking and outlook > max(worth_in_time(found.floor), _EASING * relaxed.work):
        return relaxed._replace(to_windows=max(relaxed.to_windows, min(found.floor * _EASING, ROUGHEST)))
    if relaxed.to_windows and max(whole_work, outlook) * HALF_DIGIT < worth_in_time(relaxed.to_windows):
        return relaxed._replace(to_windows=relaxed.to_windows / HALF_DIGIT)
    return relaxed


def for_next_window(
    evolution: Evolution, start: WindowStart, span: Span, found: WindowErrors, tol: float
) -> tuple[tuple[Mesh, ...], RelaxedTolerances]:
    """Return other meshes, unless they would gain little."""
    relaxed = _relaxed_for_windows(evolution, start, span, found) if tol > SOLVE_ROUNDING else start.relaxed
    a_digit_better = min(relaxed.to_size, found.error) / HALF_DIGIT**2
    meshes, level = affordable(found.in_cells, max(found.floor, a_digit_better), tol, may_merge=True)
    allowed_error = max(found.error if relaxed.to_size else 0.0, found.tail if relaxed.to_windows else 0.0)
    relaxed = relaxed._replace(
        to_size=level if level > found.floor else 0.0,
        lately=max(found.plain_error, relaxed.lately / HALF_DIGIT),
        past=max(relaxed.past, span.age**0.5 * allowed_error),
    )
    is_smaller = size_of(found.in_cells, meshes) < WORTHWHILE * start.state.shape[-1]
    if is_smaller or found.error > level * (HALF_DIGIT if relaxed.to_size else HYSTERESIS):
        return meshes, relaxed
    return start.meshes, relaxed._replace(to_size=max(relaxed.to_size, found.error) if relaxed.to_size else 0.0)
