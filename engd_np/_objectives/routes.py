"""The choice of a linearisation, from N, P and the memory at hand."""

from .._backend import Backend
from .linearisations import Chunked, Dense, chunk_rows
from .row_space import RowSpace
from .seam import Objective, Point

ROUTES: dict[str, type[Chunked]] = {"dense": Dense, "chunked": Chunked, "row-space": RowSpace}

_SMALL = 500
"""Below this many parameters the square factor is too cheap to avoid."""
_DENSE_BATCHES = 32
"""A is kept if it takes at most so many batches' memory, or little more than the square matrices."""
_SQUARES = 4
"""Square matrices alive at once: the sum, its damped copy, and the workspace of a merge."""


def _floats_needed(route: str, rows: int, parameters: int, floats_per_row: int) -> float:
    if route == "row-space":
        return _SQUARES * rows**2 + rows * (floats_per_row + 2 * min(parameters, chunk_rows(rows))) + 8 * parameters
    held = rows if route == "dense" else min(rows, chunk_rows(parameters))
    return _SQUARES * parameters**2 + held * (2 * parameters + floats_per_row) + 8 * rows


def refuse_early(rows: int, parameters: int, backend: Backend) -> None:
    """What no route can avoid, checked before there are any points."""
    what = f"a step with about {rows:,} rows and {parameters:,} parameters"
    backend.require(_SQUARES * min(rows, parameters) ** 2, what, "reduce points=, or the widths in hidden=")


def _route(objective: Objective, square: bool) -> tuple[str, float]:
    """The route that suits this process, and the floats that it needs."""
    backend, parameters = objective.backend, objective.layout.size
    rows = -(-objective.rows // objective.team.size)

    def needed(route: str) -> float:
        return _floats_needed(route, rows, parameters, objective.floats_per_row)

    if parameters > max(rows, _SMALL) and objective.team.size == 1 and not square:
        return "row-space", needed("row-space")
    size = 8 * rows * parameters
    is_modest = size <= _DENSE_BATCHES * backend.batch_bytes or rows <= 6 * parameters
    is_roomy = size <= 4 * backend.batch_bytes or (is_modest and 16 * needed("dense") <= backend.free_memory())
    route = "dense" if is_roomy or not objective.layout.models else "chunked"  # a plain function has no batches
    return route, needed(route)


def fits(objective: Objective) -> bool:
    """Whether every process has the memory for a step."""
    return all(objective.team.gather(objective.backend.has_room(_route(objective, square=False)[1])))


def choose_route(objective: Objective, square: bool = False) -> str:
    """`square` is for callers that need the P × P matrix itself."""
    route, floats = _route(objective, square)
    advice = (
        "points=, or the widths in hidden="
        if route == "row-space"
        else "the number of parameters (the widths in hidden=)"
    )
    what = f"a step with {objective.rows:,} rows and {objective.layout.size:,} parameters"
    objective.backend.require(floats, what, f"reduce {advice}")
    return objective.team.agree(route)


def linearise(
    objective: Objective, point: Point, *, precise: bool = False, square: bool = False, plain: bool = False
) -> Chunked:
    """The model at a point. `plain` puts the L² metric in the energy metric's place."""
    if objective.route is None or (square and objective.route == "row-space"):
        objective.route = choose_route(objective, square)
    model = ROUTES[objective.route](objective, point, point.plain_blocks if plain else point.blocks, precise)
    model.is_plain = plain
    return model
