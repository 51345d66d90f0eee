"""An eigenproblem on cells, (A + (λ − σ)·B)·v = 0, where A and B have more rows than columns.

A is ENGD's own matrix for the equations at a shift σ, so v = −A⁺w solves them for a source w. Then w ↦ B·v has the
eigenvalues 1/(λ − σ), which puts those nearest to σ first, and those that the cells don't resolve last. Unlike θ,
sources have no part in a cut cell's modes that vanish inside the domain, and whose rounding errors are huge.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from .._adaptivity import is_cut, meshes_of
from .._backend import HOST, SERIAL, Array, Backend, HostArray
from .._discretisation import Discretiser, Program, Statement, first_discretisation, problem_objective, rule_on_cells
from .._geometry import Indices, Rule
from .._language import ZERO, Expression
from .._linalg import Elements, Multifrontal, Pattern, Sparse
from .._models import Cells
from .._settings import Meshing, Modes


class _Packing(NamedTuple):
    """Which entries of a real array are real parts, and which are their imaginary parts, if there are any."""

    real: Indices
    imag: Indices
    size: int

    @staticmethod
    def of(runs: Sequence[range], size: int, is_complex: bool) -> "_Packing":
        """Complex runs come in pairs."""
        parts = (runs[::2], runs[1::2]) if is_complex else (runs, [range(0)])
        real, imag = (np.concatenate([np.arange(run.start, run.stop) for run in own]) for own in parts)
        return _Packing(real, imag, size)

    def joined(self, array: HostArray) -> Any:
        return array[self.real] + 1j * array[self.imag] if len(self.imag) else array[self.real]

    def split(self, vector: Any) -> list[HostArray]:
        """One array, unless a real problem has a complex vector."""
        arrays = np.zeros((1 + (not len(self.imag) and vector.imag.any()), self.size, *vector.shape[1:]))
        arrays[0, self.real] = vector.real
        if len(self.imag) or len(arrays) > 1:
            arrays[-1, self.imag if len(self.imag) else self.real] = vector.imag
        return list(arrays)


class Pencil:
    """Its vectors v and sources w are complex where the fields are. Several make the columns of a matrix."""

    def __init__(
        self, statement: Statement, masses: Sequence[Expression], shift: complex, models: list[Cells], backend: Backend
    ) -> None:
        self.statement, self.shift, self.models, self._backend = statement, shift, models, backend
        self.chosen = chosen = first_discretisation(statement, None, 0, {})._replace(models=tuple(models))
        self.objective = stiff = Discretiser(statement, backend, SERIAL).on_cells(chosen, np.zeros(chosen.layout.size))
        programs = [Program(own, 1) for own in (*masses, *[ZERO] * len(stiff.cells.seams))]
        pieces = [piece._replace(program=own) for piece, own in zip(stiff.pieces, programs, strict=True)]
        mass = problem_objective(pieces, stiff.context, stiff.theta0, SERIAL)
        self._forms = [Sparse(own, own.evaluate(own.theta0)) for own in (stiff, mass)]

        fields, is_complex = statement.networks, any(one._suffix.endswith(".imag") for one in statement.networks)
        if is_complex:
            wholes = dict.fromkeys(one._whole for one in fields)
            fields = [one for whole in wholes if whole is not None for one in whole._scalars if one in statement.index]
        self._entries, spans = fields[:: 1 + is_complex], [chosen.layout.spans[statement.index[one]] for one in fields]
        self.columns = _Packing.of([range(own.start, own.stop) for own in spans], chosen.layout.size, is_complex)
        ends = accumulate((piece.rows for piece in stiff.cells.pieces), initial=0)
        self._rows = _Packing.of([range(*pair) for pair in pairwise(ends)], stiff.rows, is_complex)
        self.size, self.dtype = len(self._rows.real), complex if is_complex else float

    @cached_property
    def is_cut(self) -> bool:
        """Whether a boundary cuts any cell."""
        meshes = meshes_of(self.statement, self.chosen).items()
        return any(is_cut(domain, box) for domain, mesh in meshes for box in mesh.boxes.tolist())

    @cached_property
    def _matrices(self) -> tuple[Elements, Elements]:
        tiles, masses = (form.tiles() for form in self._forms)
        pattern = Pattern.of(self.chosen.layout, tiles, self._backend)
        return Elements(pattern, tiles, self._backend), Elements(pattern, masses, self._backend)

    @cached_property
    def _damping(self) -> Array:
        norms = self._matrices[0].squares ** 0.5
        return Modes.damping * self._backend.xp.where(norms > 0, norms, 1.0)

    @cached_property
    def _factor(self) -> Multifrontal:
        return self._matrices[0].factor(self._damping)

    def _each(self, function: Callable[[Array], Array], parts: Sequence[HostArray]) -> Any:
        return _summed([self._backend.to_host(function(self._backend.asarray(own))) for own in parts])

    def source(self, vector: Any) -> Any:
        """B·v, without the seams' rows, which are zero."""
        return self._rows.joined(self._each(self._matrices[1].times, self.columns.split(vector)))

    def has_source(self, vectors: Any) -> Any:
        """For each column v, whether B·v is more than rounding. If it isn't, its eigenvalue is infinite.

        B·v is compared with B·w, for a random w that is as large as v on each cell.
        """
        models = [self.models[self.statement.index[field]] for field in self._entries]
        counts = np.concatenate([np.diff(model.partition[1]) for model in models])
        largest_on_cell = np.maximum.reduceat(abs(vectors), np.cumsum(counts) - counts)
        noise = np.random.default_rng(0).normal(size=(len(vectors), 1))
        random_vectors = np.repeat(largest_on_cell, counts, axis=0) * noise
        norms = np.linalg.norm(self.source(vectors), axis=0)
        typical_norms = np.linalg.norm(self.source(random_vectors), axis=0)
        return norms > Modes.rounding * typical_norms

    def residual(self, vector: Any, source: Any) -> Any:
        """A·v + w, in all rows."""
        return self._each(self._matrices[0].times, self.columns.split(vector)) + _summed(self._rows.split(source))

    def solved(self, source: Any, is_rough: bool = False) -> Any:
        """−A⁺w, by the semi-normal equations.

        They put ε/μ² into modes that A hardly sees. A second step on the damped problem takes that out, and a third
        on the plain one undoes the damping.
        """
        matrix, factor = self._matrices[0], self._factor

        def step(slope: Array) -> Array:
            return -factor.backward(factor.forward(slope))

        def solution(right: Array) -> Array:
            theta = step(matrix.transposed_times(right))
            for squares in () if is_rough else (self._damping**2, 0.0):
                theta = theta + step(matrix.transposed_times(right + matrix.times(theta)) + (squares * theta.T).T)
            return theta

        return self.columns.joined(self._each(solution, self._rows.split(source)))

    @cached_property
    def _rules(self) -> list[Rule]:
        """For each field, a rule that integrates the product of two modes."""
        rules = []
        for field in self._entries:
            placed = rule_on_cells([field], field.domain, self.statement.index, self.models, Meshing.integration)
            assert placed
            rules.append(placed.rule)
        return rules

    def samples(self, vectors: Any) -> Any:
        """For each column, the fields' values with such weights that their products sum to L² products."""
        found, start = [], 0
        for field, rule in zip(self._entries, self._rules, strict=True):
            model = self.models[self.statement.index[field]]
            at = model.at(np.array([rule.points[name] for name in field._names]), [field._orders], HOST)
            own, start = vectors[start : start + model.size].T, start + model.size
            real, imag = (np.array([at(one).values[field._orders] for one in part]) for part in (own.real, own.imag))
            found.append((real + 1j * imag if np.iscomplexobj(own) else real) * np.sqrt(rule.measure))
        return np.hstack(found).T

    def tilt(self) -> HostArray:
        """Return the `samples` of a positive function that has no symmetry, and falls from each field to the next."""
        found = []
        for place, (field, rule) in enumerate(zip(self._entries, self._rules, strict=True)):
            exponent = np.full(len(rule), float(place))
            for axis, name in enumerate(field._names):
                low, high = field.domain._bounds[name]
                exponent += np.sqrt(1 + axis) * (rule.points[name] - low) / (high - low)
            found.append(np.exp(-exponent) * np.sqrt(rule.measure))
        return np.concatenate(found)


def _summed(parts: Sequence[HostArray]) -> Any:
    return parts[0] + 1j * parts[1] if parts[1:] else parts[0]
