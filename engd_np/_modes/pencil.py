"""An eigenproblem on cells, (A + (λ − σ)·B)·v = 0, where A and B have more rows than columns.

A is ENGD's own matrix for the equations at a shift σ, so v = −A⁺w solves them for a source w. Then w ↦ B·v has the
eigenvalues 1/(λ − σ), which puts those nearest to σ first, and those that the cells don't resolve last. Unlike θ,
sources have no part in a cut cell's modes that vanish inside the domain, and whose rounding errors are huge.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from .._assembly.assembler import Assembler
from .._assembly.cell_rules import INTEGRATION_DENSITY, rule_on_cells
from .._assembly.points import stacked
from .._assembly.program import Program
from .._assembly.start import first_discretisation
from .._assembly.statement import Statement
from .._assembly.terms import problem_objective
from .._backend import AS_GOOD_AS_ZERO, SERIAL, Array, Backend, HostArray, Indices
from .._cells.projection import cut_cells
from .._cells.responses import Responses
from .._cells.transfer import meshes_of
from .._geometry import Rule
from .._language import ZERO, Expression
from .._models import Approximation, Layout, Model
from .._sparse.form import Sparse
from .._sparse.matrix import TiledMatrix
from .._sparse.pattern import Pattern


class _Packing(NamedTuple):
    """Which entries of a real array are real parts, and which are their imaginary parts, if there are any."""

    real: Indices
    imag: Indices
    size: int

    @staticmethod
    def of(runs: Sequence[range], size: int, is_complex: bool) -> "_Packing":
        """Complex runs come in pairs."""
        parts = (runs[::2], runs[1::2]) if is_complex else (runs, [range(0)])
        real, imag = (np.concatenate([np.arange(run.start, run.stop) for run in part]) for part in parts)
        return _Packing(real, imag, size)

    def joined(self, array: HostArray) -> Any:
        return array[self.real] + 1j * array[self.imag] if len(self.imag) else array[self.real]

    def split(self, vector: Any) -> list[HostArray]:
        """Return one real array; or two, if a real problem has a complex vector."""

        def packed(real: Any, imag: Any) -> HostArray:
            array = np.zeros((self.size, *vector.shape[1:]))
            array[self.real] = real
            array[self.imag] = imag
            return array

        if len(self.imag):
            return [packed(vector.real, vector.imag)]
        return [packed(part, 0.0) for part in ((vector.real, vector.imag) if vector.imag.any() else (vector.real,))]


class Pencil:
    """Its vectors v and sources w are complex where the fields are. Several make the columns of a matrix."""

    def __init__(
        self,
        statement: Statement,
        masses: Sequence[Expression],
        shift: complex,
        models: Sequence[Model],
        backend: Backend,
    ) -> None:
        self.statement = statement
        self.shift = shift
        self._backend = backend
        self._layout = layout = Layout(models)
        self.models = layout.meshed
        self.zero = Approximation(layout.models, np.zeros(layout.size))
        """The fields at θ = 0."""

        self.objective = stiffness = Assembler(statement, backend).objective(first_discretisation(statement, self.zero))
        mass_programs = [Program(mass, 1) for mass in (*masses, *[ZERO] * len(stiffness.cells.interfaces))]
        pieces = [piece._replace(program=mass) for piece, mass in zip(stiffness.pieces, mass_programs, strict=True)]
        mass = problem_objective(pieces, stiffness.context, stiffness.theta0, SERIAL)
        self._forms = [Sparse(objective, objective.evaluate(objective.theta0)) for objective in (stiffness, mass)]

        fields = statement.plain_fields
        is_complex = any(field._suffix.endswith(".imag") for field in fields)
        if is_complex:  # put each real part just before its imaginary part
            wholes = dict.fromkeys(field._whole for field in fields)
            fields = [one for whole in wholes if whole is not None for one in whole._scalars if one in statement.index]
        self._entries = fields[::2] if is_complex else fields
        """The fields whose models a vector has, one after another."""
        spans = [layout.spans[statement.index[field]] for field in fields]
        self.columns = _Packing.of([range(span.start, span.stop) for span in spans], layout.size, is_complex)
        ends = accumulate((piece.rows for piece in stiffness.cells.pieces), initial=0)
        self._rows = _Packing.of([range(*pair) for pair in pairwise(ends)], stiffness.rows, is_complex)
        self.size = len(self._rows.real)
        self.dtype = complex if is_complex else float

    def fields(self, vector: Any) -> Approximation:
        """Return the fields of a vector. If they are real and it is not, that is its real part."""
        return self.zero.at(self.columns.split(vector)[0])

    @cached_property
    def is_cut(self) -> bool:
        """Whether a boundary cuts any cell."""
        return any(cut_cells(domain, mesh) for domain, mesh in meshes_of(self.statement, self.zero).items())

    @cached_property
    def _matrices(self) -> tuple[TiledMatrix, TiledMatrix]:
        all_tiles, masses = (form.placed_tiles() for form in self._forms)
        pattern = Pattern(self._layout, all_tiles, self._backend)
        return TiledMatrix(pattern, all_tiles), TiledMatrix(pattern, masses)

    @cached_property
    def _responses(self) -> Responses:
        return Responses(self._matrices[0])

    def _each(self, function: Callable[[Array], Array], parts: Sequence[HostArray]) -> Any:
        return _summed([self._backend.to_host(function(self._backend.asarray(part))) for part in parts])

    def source(self, vector: Any) -> Any:
        """Return B·v, without the interfaces' rows, which are zero."""
        return self._rows.joined(self._each(self._matrices[1].jvp, self.columns.split(vector)))

    def has_source(self, vectors: Any) -> Any:
        """Mark the columns v whose B·v is more than rounding. The others have an infinite eigenvalue.

        B·v is compared with B·w, for a random w that is as large as v on each cell.
        """
        models = [self.models[self.statement.index[field]] for field in self._entries]
        counts = np.concatenate([np.diff(model.starts) for model in models])
        largest_on_cell = np.maximum.reduceat(abs(vectors), np.cumsum(counts) - counts)
        noise = np.random.default_rng(0).normal(size=(len(vectors), 1))
        random_vectors = np.repeat(largest_on_cell, counts, axis=0) * noise
        norms = np.linalg.norm(self.source(vectors), axis=0)
        typical_norms = np.linalg.norm(self.source(random_vectors), axis=0)
        return norms > AS_GOOD_AS_ZERO * typical_norms

    def residual(self, vector: Any, source: Any) -> Any:
        """Return A·v + w, in all rows."""
        return self._each(self._matrices[0].jvp, self.columns.split(vector)) + _summed(self._rows.split(source))

    def solved(self, source: Any, is_rough: bool = False) -> Any:
        """Return −A⁺w."""
        solution = partial(self._responses.solved, is_rough=is_rough)
        return self.columns.joined(self._each(solution, self._rows.split(source)))

    @cached_property
    def _rules(self) -> list[Rule]:
        """For each field, a rule that integrates the product of two modes."""
        rules = []
        for field in self._entries:
            placed = rule_on_cells([field], field.domain, self.statement.index, self.zero.models, INTEGRATION_DENSITY)
            assert placed
            rules.append(placed.rule)
        return rules

    def samples(self, vectors: Any) -> Any:
        """Return each column's values at some points, with such weights that their products sum to L² products."""
        found, start = [], 0
        for field, rule in zip(self._entries, self._rules, strict=True):
            model = self.models[self.statement.index[field]]
            thetas = vectors[start : start + model.size].T
            start += model.size
            points = stacked(rule.points, field._names)
            values = model.values(thetas.real, points)
            if np.iscomplexobj(thetas):
                values = values + 1j * model.values(thetas.imag, points)
            found.append(values * np.sqrt(rule.measure))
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
