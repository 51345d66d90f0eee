"""An eigenproblem on cells, (A + (λ − σ)·B)·v = 0, where A and B have more rows than columns.

A is ENGD's own matrix for the equations at a shift σ, so −A⁺B solves them for a source. Its eigenvalues are 1/(λ − σ),
which puts those nearest to σ first, and those that the cells don't resolve last.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._backend import HOST, SERIAL, Backend, HostArray
from .._discretisation import Discretiser, Program, Statement, first_discretisation, problem_objective, rule_on_cells
from .._language import ZERO, Expression
from .._linalg import Sparse
from .._models import Cells
from .._settings import Meshing, Modes


class Pencil:
    """Its vectors are θ for real fields. For complex ones, they join the θ of the real and of the imaginary parts."""

    def __init__(
        self,
        statement: Statement,
        masses: Sequence[Expression],
        shift: complex,
        models: Sequence[Cells],
        backend: Backend,
    ) -> None:
        self.statement, self.shift, self.models, self._backend = statement, shift, models, backend
        self.chosen = first_discretisation(statement, None, 0, {})._replace(models=tuple(models))
        self.objective = stiff = Discretiser(statement, backend, SERIAL).on_cells(
            self.chosen, np.zeros(self.chosen.layout.size)
        )
        programs = [Program(own, 1) for own in (*masses, *[ZERO] * len(stiff.cells.seams))]
        pieces = [piece._replace(program=own) for piece, own in zip(stiff.pieces, programs, strict=True)]
        mass = problem_objective(pieces, stiff.context, stiff.theta0, SERIAL)
        self._a, self._b = (Sparse(own, own.evaluate(own.theta0)) for own in (stiff, mass))
        self._entries = [one for one in statement.networks if not one._suffix.endswith(".imag")]
        self._real = self._columns(self._entries)
        others = {(one._whole, one._suffix): one for one in statement.networks}
        partners = (others.get((one._whole, one._suffix.removesuffix("real") + "imag")) for one in self._entries)
        self._imag = self._columns([one for one in partners if one is not None])
        self.size, self.dtype = len(self._real), complex if len(self._imag) else float

    def _columns(self, fields: Sequence[Any]) -> np.ndarray:
        spans = (self.objective.layout.spans[self.statement.index[field]] for field in fields)
        return np.concatenate([np.zeros(0, int), *(np.arange(span.start, span.stop) for span in spans)])

    def vector(self, theta: HostArray) -> Any:
        return theta[self._real] + 1j * theta[self._imag] if len(self._imag) else theta[self._real]

    def thetas(self, vector: Any) -> list[HostArray]:
        """One, unless real fields have a complex vector."""
        if not len(self._imag):
            return [vector.real, vector.imag] if vector.imag.any() else [vector.real]
        theta = np.empty(2 * self.size)
        theta[self._real], theta[self._imag] = vector.real, vector.imag
        return [theta]

    def _times(self, form: Sparse, vector: Any) -> Any:
        rows = [self._backend.to_host(form.jvp(self._backend.asarray(own))) for own in self.thetas(vector)]
        return rows[0] + 1j * rows[1] if rows[1:] else rows[0]

    def rows(self, value: complex, vector: Any) -> Any:
        """The residual of a mode."""
        return self._times(self._a, vector) + self._times(self._b, (value - self.shift) * vector)

    def spread(self, vector: Any) -> float:
        """How far from the shift the eigenvalues lie that this vector holds."""
        return float(np.linalg.norm(self._times(self._a, vector)) / np.linalg.norm(self._times(self._b, vector)))

    @cached_property
    def _factor(self) -> Any:
        return self._a.factor(Modes.damping * self._a.units)

    def inverse_times(self, vector: Any) -> Any:
        """−A⁺B·vector. Solving again for what is left undoes the damping and the rounding of the normal equations."""
        source = self._b.jvp(self._backend.asarray(*self.thetas(vector)))
        step = self._factor.solve(source, None)
        for _ in range(Modes.refinements):
            step = step + self._factor.solve(source + self._a.jvp(step), None)
        return self.vector(self._backend.to_host(step))

    def samples(self, vectors: Any) -> Any:
        """For each column, the fields' values with such weights that their products sum to L² products."""
        found, start = [], 0
        for field in self._entries:
            model = self.models[self.statement.index[field]]
            placed = rule_on_cells([field], field.domain, self.statement.index, self.models, Meshing.integration)
            assert placed
            at = model.at(np.array([placed.rule.points[name] for name in field._names]), [field._orders], HOST)
            own, start = vectors[start : start + model.size].T, start + model.size
            real, imag = (np.array([at(one).values[field._orders] for one in part]) for part in (own.real, own.imag))
            found.append((real + 1j * imag if np.iscomplexobj(own) else real) * np.sqrt(placed.rule.measure))
        return np.hstack(found).T
