"""Whether a solution on an interval has stepped over a narrow feature of its equations."""

import numpy as np

from .._assembly.assembler import Assembler
from .._assembly.crossings import beyond_rounding, suspects, telltales
from .._assembly.discretisation import Discretisation
from .._assembly.evaluator import Site
from .._assembly.points import rule_at
from .._assembly.program import Program
from .._assembly.sampling import Sampled, evaluate
from .._backend import HOST, HostArray

_BEYOND_NEIGHBOURS = 100
"""A residual of so many times the usual one in its cell is not the cell's own error."""
_NEGLIGIBLE = 1e-4
"""Nor does one count that is under this share of its equation's parts."""


def _hides_in(assembler: Assembler, discretisation: Discretisation, term: int) -> bool:
    statement, context = assembler.statement, assembler.context(discretisation)
    program = statement.programs[term]
    signs = [Program(telltale, 0) for telltale in telltales([program.expression])]
    if not signs or not statement.pairings:
        return False
    field = statement.pairings[term].field
    model = context.layout.meshed[statement.index[field]]

    def values_of(one: Program, places: HostArray) -> HostArray:
        return evaluate(one, rule_at(places[None], field._names), discretisation.theta, context)

    def residuals_at(places: HostArray) -> tuple[HostArray, HostArray]:
        site, evaluator = Site.of(rule_at(places[None], field._names)), program.evaluator
        leaves = Sampled(program, site, context)(HOST.asarray(discretisation.theta)).leaves
        values = evaluator.given(site, context.quadrature) | dict(zip(program.leaves, leaves, strict=True))
        evaluator.run(values)
        return np.asarray(values[program.expression]), evaluator.rounding(values, places.shape)[0]

    nodes = np.sort(assembler.cell_rule(discretisation, term).rule.points[field._names[0]])
    places, weights = suspects(lambda at: np.array([values_of(sign, at) for sign in signs]), nodes)
    if not len(places):
        return False

    # The scale of an equation is what a change of its fields over their own sizes would do to it, cell by cell.
    allowed = _BEYOND_NEIGHBOURS * abs(values_of(program, nodes))
    cells = model.mesh.locate(nodes[None])
    for leaf, slope in program.field_partials.items():
        size = context.layout.meshed[statement.index[leaf._field]].scale
        rate = (2 / model.mesh.widths[cells, 0]) ** sum(leaf._orders)
        allowed = allowed + _NEGLIGIBLE * abs(values_of(Program(slope, 0), nodes)) * size * rate
    in_cells = np.array([np.median(allowed[cells == cell]) for cell in range(len(model.mesh))])
    misses = weights * abs(beyond_rounding(residuals_at, places))
    return bool((misses > in_cells[model.mesh.locate(places[None])]).any())


def hides_feature(assembler: Assembler, discretisation: Discretisation) -> bool:
    """Return whether an equation is far from holding at a place where it may have a narrow feature."""
    on_host = Assembler(assembler.statement, HOST)
    return any(_hides_in(on_host, discretisation, term) for term in assembler.statement.pairings or ())
