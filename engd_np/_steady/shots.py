"""A start for a two-point problem by single shooting, where Newton's method on cells has failed.

If a coefficient has a narrow feature in an unknown, a Newton step can move that feature only by its own width. A march
meets it wherever it is. It amplifies errors where the equations are stiff, so it is the last resort.
"""

import numpy as np

from .._assembly.assembler import context_of
from .._assembly.discretisation import Discretisation
from .._assembly.program import Program
from .._assembly.sampling import evaluate
from .._assembly.scaling import Probe
from .._assembly.statement import Statement
from .._assembly.suitability import by_domain
from .._backend import AMPLIFIED_ROUNDING, HOST, SOLVE_ROUNDING
from .._cells.polynomials import Cells
from .._core import Loop
from .._geometry import Mesh, Rule
from .._language import Expression, Parameter, Problem, Residual, coordinate
from .._models import Approximation
from .._time.evolution import NOWHERE, Evolution, TimeTerm
from .._time.misfits import Misfits
from .._time.recognition import is_present
from .._time.shooting import Shooting, ShootingState

_MOST_STEPS = 60
_MOST_WINDOWS = 1000
"""With these limits, a hopeless attempt takes some seconds."""


def _from_one_end(statement: Statement, start: Discretisation) -> Evolution | None:
    """Return the problem with a parameter for each value at its lower end, and with its conditions as the targets."""
    pairings, groups = statement.pairings or {}, by_domain(statement)
    if len(groups) != 1 or not any(order for _, order in pairings.values()):
        return None
    ((name, (low, high)),) = next(iter(groups))._bounds.items()
    if not all(is_present(statement.terms[term].expression, name) for term in pairings):
        return None

    context, firsts = context_of(statement.index, start.models, HOST), list[Expression]()
    for field, order in pairings.values():
        for times in range(order):
            leaf = field._value((times,), coordinate(name)).at(**{name: low})
            (value,) = evaluate(Program(leaf, 0), Rule.uniform({}), start.theta, context)
            firsts.append(leaf - Parameter(float(value)))

    whole = Statement(Problem(*statement.terms, *map(Residual, firsts)), keeps_models=False)
    orders = dict(pairings.values())
    return Evolution(
        whole,
        name,
        low,
        high,
        spaces=dict.fromkeys(whole.plain_fields, NOWHERE),
        orders={field: orders[field] for field in whole.plain_fields},
        equations=[TimeTerm(term, whole.programs[term], None) for term in pairings],
        initial=[TimeTerm(term, whole.programs[term], None) for term in range(len(statement.terms), len(whole.terms))],
        targets=[term for term in range(len(statement.terms)) if term not in pairings],
    )


def by_shooting(statement: Statement, start: Discretisation) -> Discretisation | None:
    """Return the fields of a march that meets all conditions, with its windows as cells; or None if none is found."""
    evolution = _from_one_end(statement, start)
    if not evolution:
        return None
    whole = evolution.statement
    probe = Probe(whole, HOST)
    sizes = probe.sizes({})
    weights = [probe.misfit_weight(term, sizes) for term in range(len(whole.terms))]

    known = dict(zip(statement.unknowns, start.approximation.parts, strict=True))
    theta = np.array([known[one][1][0] if one in known else one.start for one in whole.parameters])
    loop = Loop.unobserved(SOLVE_ROUNDING, _MOST_STEPS)
    state = ShootingState(theta, theta, theta, most_windows=_MOST_WINDOWS)
    shooting = Shooting(Misfits(evolution, weights, {}, HOST), loop, state)
    shooting.run()
    best = shooting.best
    if not (best and best.shot and best.residual_norm < AMPLIFIED_ROUNDING**0.5):
        return None

    found = best.shot.solution
    parts = dict(zip(whole.unknowns, found.parts, strict=True))
    for index, (model, values) in found.meshed_parts.items():
        cells = Cells(Mesh(model.mesh.boxes, model.mesh.degrees), model.offset, model.scale)
        parts[whole.unknowns[index]] = cells, values
    return start.of(Approximation.of(parts[unknown] for unknown in statement.unknowns))
