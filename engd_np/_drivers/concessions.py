"""The digits that a march gives up, as they would take much longer. Work is counted, not timed, so that runs repeat."""

from .._geometry import Mesh
from .._settings import Remeshing
from .evolution import Evolution
from .front import Concessions, Front, Span
from .judgement import Judgement
from .remeshing import affordable, size_of, worth


def refined(front: Front, found: Judgement, least: float, tol: float) -> tuple[tuple[Mesh, ...], Concessions]:
    """For another try at a window: finer meshes, if its error is above `least` and they are affordable."""
    least = max(least, found.floor, front.concessions.to_size)
    if not found.error > max(least, Remeshing.step * front.concessions.to_size):
        return front.meshes, front.concessions
    meshes, level = affordable(found.resolutions, least, tol, False)
    conceded = front.concessions._replace(to_size=level) if level > least else front.concessions
    return meshes if found.error > level else front.meshes, conceded


def _to_windows(evolution: Evolution, front: Front, span: Span, found: Judgement) -> Concessions:
    """Where the degrees in time hardly fall off and the windows keep their length, each digit multiplies the work."""
    now, per_coefficient = front.concessions, Remeshing.per_coefficient[evolution.dimension] * evolution.order**2
    seconds = (Remeshing.per_window + per_coefficient * front.state.shape[-1]) / span.share
    is_rough = found.is_flat and found.excess[-2:].max() > Remeshing.limiting
    if is_rough and span.age > Remeshing.settled * span.share and span.share > now.share / 2:
        now = now._replace(rough=now.rough + 1)
    else:
        now = now._replace(rough=0, share=span.share)
    if now.rough >= Remeshing.settled and seconds > worth(found.floor, Remeshing.seconds):
        level = min(max(found.floor, found.tail) * Remeshing.step, Remeshing.most_conceded)
        return now._replace(to_windows=level, rough=now.rough // 2)
    is_cheap = now.to_windows and seconds * Remeshing.step < worth(now.to_windows, Remeshing.seconds)
    return now._replace(to_windows=now.to_windows / Remeshing.step) if is_cheap else now


def prepared(
    evolution: Evolution, front: Front, span: Span, found: Judgement, tol: float
) -> tuple[tuple[Mesh, ...], Concessions]:
    """For the next window: other meshes, unless they would gain little."""
    now = _to_windows(evolution, front, span, found) if tol > Remeshing.unlimited else front.concessions
    error = found.error
    meshes, level = affordable(
        found.resolutions, max(found.floor, min(now.to_size, error) / Remeshing.step**2), tol, True
    )
    now = now._replace(
        to_size=level * (level > found.floor),
        lately=max(found.plain_error, now.lately / Remeshing.step),
        past=max(now.past, span.age**0.5 * max(error * (now.to_size > 0), found.tail * (now.to_windows > 0))),
    )
    is_smaller = size_of(found.resolutions, meshes) < Remeshing.worthwhile * front.state.shape[-1]
    if is_smaller or error > level * (Remeshing.step if now.to_size else Remeshing.hysteresis):
        return meshes, now
    return front.meshes, now._replace(to_size=now.to_size and max(now.to_size, error))
