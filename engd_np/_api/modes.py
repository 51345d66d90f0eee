"""`eigenmodes`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from .._adaptivity.truncation import Truncation
from .._assembly.assembler import Assembler
from .._backend import SERIAL, get_backend
from .._checks import real_number, whole_number
from .._geometry import SPACE
from .._language import Problem
from .._modes.engine import ModesEngine
from .._modes.unbounded import UnboundedModes
from .problems import symbols_of
from .session import TOL, Callback, Session, budget
from .solution import Solution
from .statements import statement_of


def eigenmodes(
    problem: Problem,
    level: Any,
    count: int,
    near: complex = 0,
    *,
    constants: Mapping[Any, float] | None = None,
    seed: int = 0,
    tol: float = TOL,
    max_time: float | None = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    backend: str = "numpy",
) -> list[Solution]:
    """Return the modes whose eigenvalues are nearest to `near`, the nearest first, each with an L2 norm of 1.

    Args:
        problem: Homogeneous equations that are linear in the fields and in `level`, with no condition on the norm.
        level: The `Parameter` that stands for the eigenvalue. For complex ones, it and the fields must be complex.
        count: A repeated eigenvalue counts once for each of its modes, which are orthogonal.
        constants, seed, tol, max_time, callback, progress, backend: As for `solve`. An iteration is one mesh, and
            a callback sees the nearest mode on it.

    Returns:
        A solution for each mode. If `max_time`, a callback or Ctrl-C ends the search, they are those of its last
        mesh, and there are none if it had not finished the first.

    Examples:
        >>> line = engd.Box(x=(0, np.pi))
        >>> (x,) = line.coordinates
        >>> u, level = engd.Field(line), engd.Parameter(0.0)
        >>> string = engd.Problem(engd.Residual(u.diff(x, x) + level * u, line), engd.Residual(u, line.boundary))
        >>> [round(mode(level), 8) for mode in engd.eigenmodes(string, level, 3)]
        [1.0, 4.0, 9.0]
    """
    count, seed = whole_number(count, "count", 1), whole_number(seed, "seed", 0)
    near = complex(*(real_number(part, "near") for part in (np.real(near), np.imag(near))))
    session = Session(budget(tol, None, max_time), SERIAL, callback, progress)
    with np.errstate(all="ignore"):
        assembler = Assembler(statement_of(problem, constants), get_backend(backend))
        engine = _engine_for(assembler)(level, count, near, seed, session.loop)
        records = session.judge(session.run(engine, assembler), engine.judged, engine.unjudged)
    modes = (record._replace(is_mode=True) for record in records)
    return [Solution(mode, symbols_of(problem, assembler.statement), assembler.backend) for mode in modes]


def _engine_for(assembler: Assembler) -> Callable[..., Any]:
    """Modes are found on cells where those can hold them. Elsewhere there is only the ground state, on a network."""
    fields = assembler.statement.all_fields
    if truncation := Truncation.first(assembler.statement):
        return partial(UnboundedModes, assembler, truncation)
    if any(len(field._names) > SPACE or field.domain._unbounded for field in fields):
        from .._steady.ground_state import GroundStateEngine

        return partial(GroundStateEngine, assembler)
    return partial(ModesEngine, assembler)
