"""The digits that a march gives up, as they would take much longer."""

from .._geometry import Mesh
from .._work import work_of, worth
from .evolution import Evolution
from .remeshing import EVERY_DIGIT, HALF_DIGIT, HYSTERESIS, WORTHWHILE, affordable, size_of
from .window import RelaxedTolerances, Span, WindowStart
from .window_errors import WindowErrors

_PASSES_PER_WINDOW = 13
_ENTRIES_PER_COEFFICIENT = {1: 3000, 2: 10_000, 3: 25_000}
"""A window in space takes about as long as so many passes and, by dimension, so many entries."""
_WORK_FOR_DIGITS = {3: 60, 5: 30, 7: 20, 9: 12, 11: 8}
"""The work that all windows together may take for the sake of so many digits, where the fields are rough in time."""
_MOST_RELAXED = 1e-2
"""With a larger error at a jump that travels, the result would show nothing."""
_LIMITING = 0.01
"""If the tail in time is a smaller share of its tolerance, something else keeps the windows short."""
_SETTLED = 5
"""So many rough windows, and so many lengths after an onset, show that the fields stay rough."""


def work_of_window(evolution: Evolution, start: WindowStart) -> float:
    if not evolution.dimension:
        return work_of(passes=1)
    entries = _ENTRIES_PER_COEFFICIENT[evolution.dimension] * evolution.order**2 * start.state.shape[-1]
    return work_of(passes=_PASSES_PER_WINDOW, entries=entries)


def for_another_try(
    start: WindowStart, found: WindowErrors, least: float, tol: float
) -> tuple[tuple[Mesh, ...], RelaxedTolerances]:
    """Return finer meshes for the same window, if its error is above `least` and they are affordable."""
    relaxed = start.concessions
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
    """Where the degrees in time hardly fall off and the windows keep their length, each digit multiplies the work."""
    relaxed = start.concessions
    is_rough = found.is_flat and found.excess[-2:].max() > _LIMITING
    if is_rough and span.age > _SETTLED * span.share and span.share > relaxed.share / 2:
        relaxed = relaxed._replace(rough=relaxed.rough + 1)
    else:
        relaxed = relaxed._replace(rough=0, share=span.share)

    whole_work = work_of_window(evolution, start) / span.share
    if relaxed.rough >= _SETTLED and whole_work > worth(found.floor, _WORK_FOR_DIGITS):
        level = min(max(found.floor, found.tail) * HALF_DIGIT, _MOST_RELAXED)
        return relaxed._replace(to_windows=level, rough=relaxed.rough // 2)
    if relaxed.to_windows and whole_work * HALF_DIGIT < worth(relaxed.to_windows, _WORK_FOR_DIGITS):
        return relaxed._replace(to_windows=relaxed.to_windows / HALF_DIGIT)
    return relaxed


def for_next_window(
    evolution: Evolution, start: WindowStart, span: Span, found: WindowErrors, tol: float
) -> tuple[tuple[Mesh, ...], RelaxedTolerances]:
    """Return other meshes, unless they would gain little."""
    relaxed = _relaxed_for_windows(evolution, start, span, found) if tol > EVERY_DIGIT else start.concessions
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
