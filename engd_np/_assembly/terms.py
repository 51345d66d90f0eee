"""The objective of a `Problem`, on given points and with given weights."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from math import ceil, inf, sqrt
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Backend, Communicator, HostArray
from .._core import Point
from .._counting import count
from .._geometry import Rule
from .._language import ZERO, Domain, Field, Parameter, Unknown
from .._linalg import Block, Chunked, RowPoint, assemble
from .._models import Matrix, Tangents
from .._sparse.form import SparseObjective
from .batches import EnergyBatch, ResidualRows, curved_groups
from .discretisation import Stream
from .evaluator import Site
from .points import plain_rule, stacked
from .program import Context, Program
from .sampling import Sampled, batch_size, batch_slices

_KEPT_BATCHES = 8
"""A point keeps its passes through the models if they take no more memory than so many batches."""
_COLUMNS_AT_ONCE = 4096
"""Where only their norms are needed, a large model's columns are never all formed."""
TANGENT_CHANGE = 2.0
"""A step may change the logarithm of a parameter's tangent by so much."""


class PlacedTerm(NamedTuple):
    """A term on its points."""

    program: Program
    rule: Rule
    is_energy: bool
    importance: HostArray | None = None
    """On cells, that of each point's cell."""
    domain: Domain | None = None
    """Where other points may be drawn, unless they are tied to data or to cells."""

    @property
    def rows(self) -> int:
        per_point = sum(map(len, curved_groups(self.program.second_partials))) if self.is_energy else 1
        return len(self.rule) * max(1, per_point)


class _Slice(NamedTuple):
    """Some of a term's points."""

    term: int
    part: slice
    sampled: Sampled
    weights: Array
    """Those of the quadrature for an `Energy`, and the roots of those of the mean for a `Residual`."""


class _Sampling:
    """This process's share of the points. It is bound on first use, and once for all weights."""

    def __init__(self, pieces: Sequence[PlacedTerm], context: Context, communicator: Communicator) -> None:
        self.pieces = pieces
        self.context = context
        self._share = communicator.share

    def _slices(self, pieces: Sequence[PlacedTerm]) -> list[_Slice]:
        slices = []
        for term, (program, rule, is_energy, *_) in enumerate(pieces):
            for part in batch_slices(program, self._share(len(rule)), self.context):
                weights = rule.measure[part] if is_energy else np.sqrt(rule.mean[part])
                sampled = Sampled(program, Site.of(rule, part), self.context)
                slices.append(_Slice(term, part, sampled, self.context.backend.asarray(weights)))
        return slices

    @cached_property
    def of_terms(self) -> list[_Slice]:
        return self._slices(self.pieces)

    @cached_property
    def importance(self) -> Array:
        """That of each of this process's rows that are residuals."""
        parts = [np.zeros(0)]
        for some in self.of_terms:
            if not (piece := self.pieces[some.term]).is_energy:
                parts.append(np.ones(some.sampled.count) if piece.importance is None else piece.importance[some.part])
        return self.context.backend.asarray(np.concatenate(parts))

    @cached_property
    def of_unknowns(self) -> list[_Slice]:
        """Each unknown by itself, averaged over the points of its largest term."""
        return self._slices(
            [PlacedTerm(Program(one, 1), self.largest_rule(one), False) for one in self.context.unknowns]
        )

    def largest_rule(self, unknown: Unknown) -> Rule:
        if isinstance(unknown, Parameter):
            return Rule.uniform({})
        rules = [piece.rule for piece in self.pieces if (unknown, unknown._args) in piece.program.sources]
        return max(rules, key=len) if rules else plain_rule(unknown.domain)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ProblemObjective(SparseObjective):
    pieces: Sequence[PlacedTerm]
    context: Context
    sampling: _Sampling
    weights: Sequence[float]
    multipliers: Mapping[int, Array]
    ridge_roots: Mapping[int, float]
    cells: Any = None
    """The `CellTerms` of fields on cells. Their interfaces are the last pieces."""
    is_ridged: bool = False
    """Whether it has ridges. Their rows are all on the first rank."""
    groups: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """The pieces of each term, as it was written."""

    def weighted(
        self, weights: Sequence[float], multipliers: Sequence[HostArray | None] = (), ridges: Sequence[float] = ()
    ) -> "ProblemObjective":
        """Return the same terms with other weights and multipliers, plus ½·ridge·‖θ‖² for each unknown."""
        moved = {term: self.backend.asarray(shift) for term, shift in enumerate(multipliers) if shift is not None}
        roots = {index: sqrt(ridge) for index, ridge in enumerate(ridges) if ridge and self.communicator.rank == 0}
        weights = (*weights, *self.weights[len(weights) :])
        return replace(self, weights=weights, multipliers=moved, ridge_roots=roots, is_ridged=any(ridges))

    def batch(self, some: _Slice, theta: Array) -> ResidualRows | EnergyBatch:
        values, weight = some.sampled(theta), self.weights[some.term]
        if self.pieces[some.term].is_energy:
            return EnergyBatch(values, weight * some.weights)
        multiplier = self.multipliers.get(some.term)
        return ResidualRows(values, sqrt(weight) * some.weights, None if multiplier is None else multiplier[some.part])

    def evaluate(self, theta: Array) -> "ProblemPoint":
        return ProblemPoint(self, self.communicator.agree_on_array(self.clipped(theta), self.backend))

    def passing_blocks(self, theta: Array, terms: Collection[int]) -> Iterator[Block]:
        """Yield some terms' rows in one pass, which keeps nothing."""
        for some in self.sampling.of_terms:
            if some.term in terms:
                yield from self.batch(some, theta).blocks()

    def change_of_fields(self, step: Array) -> float:
        changes = [tangents.jvp(step[span]) for span, tangents in self._weighted_fields]
        return self.norm(self.backend.xp.concatenate(changes))

    @cached_property
    def _weighted_fields(self) -> list[tuple[slice, Tangents]]:
        """The tangents of the fields on meshes, with weights for a root mean square in which each cell counts alike."""
        found = []
        for unknown, index in self.context.unknowns.items():
            if isinstance(unknown, Field) and (model := self.layout.meshed.get(index)):
                rule = self.sampling.largest_rule(unknown)
                points, orders = stacked(rule.points, unknown._names), unknown._orders
                weights = self.cells.scales.weights_of_change(index, model.mesh.locate(points), rule.measure)
                span = self.layout.spans[index]
                jet = model.at(points, [orders], self.backend)(self.theta0[span])
                found.append((span, jet.tangents({orders: self.backend.asarray(weights)})))
        return found

    def term_rows(self) -> dict[str, slice]:
        """Return where each written term is among this process's rows."""
        counts = [0] * len(self.pieces)
        for some in self.sampling.of_terms:
            counts[some.term] += some.sampled.count * self.pieces[some.term].rows // len(self.pieces[some.term].rule)
        ends = list(accumulate(counts, initial=0))
        return {name: slice(ends[terms[0]], ends[terms[-1] + 1]) for name, terms in self.groups.items()}

    def products(self, point: "ProblemPoint") -> Chunked:
        form = Chunked(self, point)
        if self.kept_floats:
            form.hold_blocks()
        return form

    def resampled(self, seed: int) -> "ProblemObjective":
        """Multipliers belong to their points, so those stay. The parts of a tensor get the same points."""
        pieces = list(self.pieces)
        for terms in self.groups.values():
            first = pieces[terms[0]]
            if first.domain is not None and self.multipliers.keys().isdisjoint(terms):
                rule = first.domain._rule(len(first.rule), Stream.RESAMPLING.random(seed, terms[0]), "random")
                for term in terms:
                    pieces[term] = pieces[term]._replace(rule=rule)
        sampling = _Sampling(pieces, self.context, self.communicator)
        return replace(self, pieces=pieces, sampling=sampling, rows=sum(piece.rows for piece in pieces))


def problem_objective(
    pieces: Sequence[PlacedTerm],
    context: Context,
    theta0: Array,
    communicator: Communicator,
    minimum: float | None = None,
) -> ProblemObjective:
    """Return the objective with weights of 1."""
    backend, rows = context.backend, sum(piece.rows for piece in pieces)
    held = sum(piece.rows * piece.program.floats_per_point(context) for piece in pieces)
    is_kept = held <= _KEPT_BATCHES * backend.batch_floats * communicator.size
    return ProblemObjective(
        backend=backend,
        theta0=theta0,
        rows=rows,
        squares_only=not any(piece.is_energy for piece in pieces),
        minimum=minimum,
        layout=context.layout,
        communicator=communicator,
        floats_per_row=held // rows,
        batch_rows=max(min(len(piece.rule), batch_size(piece.program, context)) for piece in pieces),
        kept_floats=ceil(held / communicator.size) if is_kept else 0,
        pieces=pieces,
        context=context,
        sampling=_Sampling(pieces, context, communicator),
        weights=[1.0] * len(pieces),
        multipliers={},
        ridge_roots={},
        **context.layout.properties(backend),
    )


class ProblemPoint(RowPoint):
    def __init__(self, objective: ProblemObjective, theta: Array) -> None:
        count("energies")
        self.objective = objective
        self.theta = theta
        backend: Backend = objective.backend
        self._kept: list[ResidualRows | EnergyBatch] = []
        self._states: list[Any] = []
        totals = backend.xp.zeros((2, len(objective.pieces) + 1))  # energies and sizes; the last are the ridges'
        for some in objective.sampling.of_terms:
            batch = objective.batch(some, theta)
            totals[0, some.term] += batch.energy
            totals[1, some.term] += batch.size
            self._states.append(batch.state)
            if objective.kept_floats:
                self._kept.append(batch)

        self._ridge_rows = [
            root * theta[objective.layout.spans[index]] for index, root in objective.ridge_roots.items()
        ]
        for rows in self._ridge_rows:
            totals[:, -1] += (rows * rows).sum() / 2

        energies, sizes = backend.to_host(objective.communicator.sum(totals, backend)).tolist()
        self.energies: list[float] = energies[:-1]
        self.energy = sum(energies)
        is_energy = [*(piece.is_energy for piece in objective.pieces), False]
        self.other_size = sum(size for size, flag in zip(sizes, is_energy, strict=True) if flag)
        self.residual_norm = sqrt(2 * sum(size for size, flag in zip(sizes, is_energy, strict=True) if not flag))

    def importance(self) -> Array:
        return self.objective.sampling.importance

    @cached_property
    def significant_norm(self) -> float:
        objective, xp = self.objective, self.objective.backend.xp
        pairs = zip(objective.sampling.of_terms, self._states, strict=True)
        states = [state for some, state in pairs if not objective.pieces[some.term].is_energy]
        rows = xp.concatenate([xp.zeros(0), *states]) * self.importance()
        return sqrt(float(objective.communicator.sum((rows * rows).sum()[None], objective.backend)[0]))

    def batches(self) -> Iterator[ResidualRows | EnergyBatch]:
        if self.objective.kept_floats:
            return iter(self._kept)
        return (self.objective.batch(some, self.theta) for some in self.objective.sampling.of_terms)

    def _ridge_blocks(self) -> Iterator[Block]:
        backend = self.objective.backend
        for (index, root), rows in zip(self.objective.ridge_roots.items(), self._ridge_rows, strict=True):
            yield Block(len(rows), [(index, Matrix(root * backend.xp.eye(len(rows)), backend))], rows)

    def blocks(self) -> Iterator[Block]:
        for batch in self.batches():
            yield from batch.blocks()
        yield from self._ridge_blocks()

    def gradient(self) -> Array:
        count("gradients")
        objective, backend = self.objective, self.objective.backend
        total = sum((batch.gradient() for batch in self.batches()), backend.xp.zeros(objective.layout.size))
        for block in self._ridge_blocks():
            total += block.vjp(block.residual, objective.layout, backend)
        return objective.communicator.sum(total, backend)

    def dropped(self, direction: Array) -> Array:
        """Return what the energies' second derivative has beyond AᵀA, times a direction."""
        parts = (batch.dropped(direction) for batch in self.batches() if isinstance(batch, EnergyBatch))
        return self.objective.communicator.sum(sum(parts, 0 * direction), self.objective.backend)

    def change(self, trial: Point) -> Array:
        assert isinstance(trial, ProblemPoint)
        xp = self.objective.backend.xp
        if self.objective.squares_only:
            changes = [new - old for new, old in zip(trial._states, self._states, strict=True)]
        else:
            changes = [batch.change(state) for batch, state in zip(self.batches(), trial._states, strict=True)]
        changes += [new - old for new, old in zip(trial._ridge_rows, self._ridge_rows, strict=True)]
        return xp.concatenate([xp.zeros(0), *changes])

    @cached_property
    def step_limits(self) -> Mapping[int, float]:
        """A step may change a parameter's tangent, or a positive parameter itself, by about e²."""
        objective = self.objective
        limits = dict.fromkeys(objective.layout.logarithms, TANGENT_CHANGE)
        bends = (bend for piece in objective.pieces for _, bend in piece.program.in_parameters.values())
        # For a small model, the step rule has safeguards of its own.
        if objective.is_redundant and any(bend is not ZERO for bend in bends):
            for span, (slope, bend) in zip(objective.layout.spans, self._slopes_and_bends(), strict=True):
                if slope > 0 and 0 < bend < inf:
                    limits[span.start] = min(limits.get(span.start, inf), TANGENT_CHANGE * sqrt(slope / bend))
        return limits

    def _slopes_and_bends(self) -> HostArray:
        """Return the squared norms of the rows' first and second derivatives in each unknown that is a number."""
        objective, layout, backend = self.objective, self.objective.layout, self.objective.backend
        squares = backend.xp.zeros((len(layout.spans), 2))
        for some, batch in zip(objective.sampling.of_terms, self.batches(), strict=True):
            for parameter, *derivatives in batch.values.in_parameters():
                for column, values in enumerate(derivatives):
                    size = objective.weights[some.term] * ((some.weights * values) ** 2).sum()
                    squares[objective.context.unknowns[parameter], column] += size
        for index, span in enumerate(layout.spans):
            if span.start in layout.logarithms:
                squares[index, 1] *= backend.xp.exp(2 * self.theta[span.start])
        return backend.to_host(objective.communicator.sum(squares, backend))

    def tangent_matrix(self) -> Array:
        return assemble(list(self.blocks()), self.objective.layout, self.objective.backend)

    def l2_blocks(self) -> Iterator[Block]:
        for some in self.objective.sampling.of_unknowns:
            yield from ResidualRows(some.sampled(self.theta), some.weights, None).blocks()

    def term_values(self, term: int) -> HostArray:
        """Return the term's expression at all its points."""
        backend, slices = self.objective.backend, self.objective.sampling.of_terms
        local = [backend.to_host(some.sampled(self.theta).result) for some in slices if some.term == term]
        return np.concatenate([part for parts in self.objective.communicator.gather(local) for part in parts])

    def squared_norms(self) -> HostArray:
        """Return the squared norm of each term's rows in each column."""
        objective, backend = self.objective, self.objective.backend
        squares = backend.xp.zeros((len(objective.pieces), objective.layout.size))
        for some, batch in zip(objective.sampling.of_terms, self.batches(), strict=True):
            for block in batch.blocks():
                for unknown in block.by_model:
                    totals = squares[some.term, objective.layout.spans[unknown]]
                    for columns in objective.layout.models[unknown].blocks(_COLUMNS_AT_ONCE):
                        rows = backend.xp.empty((columns.stop - columns.start, block.count))
                        block.fill(rows, unknown, columns, backend)
                        totals[columns] += backend.xp.einsum("ij,ij->i", rows, rows)
        return backend.to_host(objective.communicator.sum(squares, backend))
