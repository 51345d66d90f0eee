"""The objective of a `Problem`, on given points and with given weights."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from math import inf, sqrt
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Backend, HostArray, Team
from .._geometry import Rule
from .._language import ZERO, Domain, Field, Parameter
from .._models import Matrix
from .batches import Batch, EnergyBatch, curved_groups
from .sampling import Context, Program, Sampled, Site, batch_slices
from .seam import Block, Objective, Point, form

_REACH = 2.0
_KEPT_BATCHES = 8
"""A point keeps its passes through the networks if they take at most so many batches' memory."""


class Piece(NamedTuple):
    """A term on its points."""

    program: Program
    rule: Rule
    is_energy: bool

    @property
    def rows(self) -> int:
        per_point = sum(map(len, curved_groups(self.program.curvatures))) if self.is_energy else 1
        return len(self.rule) * max(1, per_point)


class _Run(NamedTuple):
    term: int
    part: slice
    sampled: Sampled
    weights: Array
    """Of the quadrature for an `Energy`, and the roots of those of the mean for a `Residual`."""


class ProblemObjective(Objective):
    def __init__(self, pieces: Sequence[Piece], context: Context, theta0: Array, team: Team) -> None:
        self.pieces, self.context, self.team = pieces, context, team
        self.backend, self.layout, self.theta0 = context.backend, context.layout, theta0
        self.squares_only = not any(piece.is_energy for piece in pieces)
        self.rows = sum(piece.rows for piece in pieces)
        held = sum(piece.rows * piece.program.floats_per_point(context) for piece in pieces)
        self.floats_per_row = held // self.rows
        self.keeps_batches = 8 * held <= _KEPT_BATCHES * self.backend.batch_bytes * team.size
        self.weights: Sequence[float] = [1.0] * len(pieces)
        self.shifts: Sequence[Array | None] = [None] * len(pieces)
        self.ridges: dict[int, float] = {}

    @cached_property
    def runs(self) -> list[_Run]:
        return [
            _Run(
                term,
                part,
                Sampled(piece.program, Site.of(piece.rule, part), self.context),
                self.backend.asarray(piece.rule.measure[part] if piece.is_energy else np.sqrt(piece.rule.mean[part])),
            )
            for term, piece in enumerate(self.pieces)
            for part in batch_slices(piece.program, self.team.share(len(piece.rule)), self.context)
        ]

    def weighted(
        self, weights: Sequence[float], shifts: Sequence[HostArray | None], ridges: Sequence[float]
    ) -> "ProblemObjective":
        """The same terms with other weights and multipliers, plus ½·ridge·‖θ‖² for each unknown."""
        other = copy(self)
        other.runs, other.weights = self.runs, weights
        other.shifts = [None if shift is None else self.backend.asarray(shift) for shift in shifts]
        other.ridges = {index: sqrt(ridge) for index, ridge in enumerate(ridges) if ridge and self.team.rank == 0}
        return other

    def batch(self, run: _Run, theta: Array) -> Batch | EnergyBatch:
        values, weight, shift = run.sampled(theta), self.weights[run.term], self.shifts[run.term]
        if self.pieces[run.term].is_energy:
            return EnergyBatch(values, weight * run.weights)
        return Batch(values, sqrt(weight) * run.weights, None if shift is None else shift[run.part])

    def evaluate(self, theta: Array) -> "ProblemPoint":
        return ProblemPoint(self, theta)

    @cached_property
    def plain_runs(self) -> list[_Run]:
        """Each unknown by itself, averaged over the points of its largest term."""
        runs = []
        for unknown in self.context.unknowns:
            program, rule = Program(unknown, 1), self._home(unknown)
            for part in batch_slices(program, self.team.share(len(rule)), self.context):
                roots = self.backend.asarray(np.sqrt(rule.mean[part]))
                runs.append(_Run(0, part, Sampled(program, Site.of(rule, part), self.context), roots))
        return runs

    def _home(self, unknown: Field | Parameter) -> Rule:
        if isinstance(unknown, Parameter):
            return Rule.uniform({})
        rules = [piece.rule for piece in self.pieces if (unknown, unknown._args) in piece.program.sources]
        domain: Domain = unknown.domain
        return max(rules, key=len) if rules else self.context.quadrature(domain)


class ProblemPoint(Point):
    def __init__(self, objective: ProblemObjective, theta: Array) -> None:
        self.objective, self.theta = objective, theta
        backend: Backend = objective.backend
        self._kept: list[Batch | EnergyBatch] = []
        self._states: list[Any] = []
        totals = backend.xp.zeros((2, len(objective.pieces) + 1))
        for run in objective.runs:
            batch = objective.batch(run, theta)
            totals[0, run.term] += batch.energy
            totals[1, run.term] += batch.size
            self._states.append(batch.state)
            if objective.keeps_batches:
                self._kept.append(batch)
        self._ridge_rows = [root * theta[objective.layout.spans[index]] for index, root in objective.ridges.items()]
        for rows in self._ridge_rows:
            totals[:, -1] += (rows * rows).sum() / 2
        energies, sizes = backend.to_host(objective.team.sum(totals, backend)).tolist()
        self.energies: list[float] = energies[:-1]
        self.energy = sum(energies)
        is_energy = [*(piece.is_energy for piece in objective.pieces), False]
        self.bulk = sum(size for size, flag in zip(sizes, is_energy, strict=True) if flag)
        self.residual_norm = sqrt(2 * sum(size for size, flag in zip(sizes, is_energy, strict=True) if not flag))

    def batches(self) -> Iterator[Batch | EnergyBatch]:
        if self.objective.keeps_batches:
            return iter(self._kept)
        return (self.objective.batch(run, self.theta) for run in self.objective.runs)

    def _ridge_blocks(self) -> Iterator[Block]:
        backend = self.objective.backend
        for (index, root), rows in zip(self.objective.ridges.items(), self._ridge_rows, strict=True):
            yield Block(len(rows), [(index, Matrix(root * backend.xp.eye(len(rows)), backend))], rows)

    def blocks(self) -> Iterator[Block]:
        for batch in self.batches():
            yield from batch.blocks()
        yield from self._ridge_blocks()

    def gradient(self) -> Array:
        objective, backend = self.objective, self.objective.backend
        total = sum((batch.gradient() for batch in self.batches()), backend.xp.zeros(objective.layout.size))
        for block in self._ridge_blocks():
            total += block.pull(block.residual, objective.layout, backend)
        return objective.team.sum(total, backend)

    def change(self, trial: Point) -> Array:
        assert isinstance(trial, ProblemPoint)
        xp = self.objective.backend.xp
        if self.objective.squares_only:
            changes = [new - old for new, old in zip(trial._states, self._states, strict=True)]
        else:
            changes = [batch.change(state) for batch, state in zip(self.batches(), trial._states, strict=True)]
        changes += [new - old for new, old in zip(trial._ridge_rows, self._ridge_rows, strict=True)]
        return xp.concatenate([xp.zeros(0), *changes])

    def reach(self) -> dict[int, float]:
        """A step may change a parameter's tangent, or a positive parameter itself, by about e²."""
        objective, layout, backend = self.objective, self.objective.layout, self.objective.backend
        reach = dict.fromkeys(layout.logarithms, _REACH)
        is_bent = any(bend is not ZERO for piece in objective.pieces for _, bend in piece.program.bends.values())
        if not (is_bent and layout.networks):  # without networks, the step rule has safeguards of its own
            return reach
        squares = backend.xp.zeros((len(layout.spans), 2))
        for run, batch in zip(objective.runs, self.batches(), strict=True):
            for parameter, slope, bend in batch.values.bends():
                for column, values in enumerate((slope, bend)):
                    size = objective.weights[run.term] * ((run.weights * values) ** 2).sum()
                    squares[objective.context.unknowns[parameter], column] += size
        for index in objective.context.unknowns.values():
            if (start := layout.spans[index].start) in layout.logarithms:
                squares[index, 1] *= backend.xp.exp(2 * self.theta[start])
        for span, (slope, bend) in zip(
            layout.spans, backend.to_host(objective.team.sum(squares, backend)), strict=True
        ):
            if slope > 0 and 0 < bend < inf:
                reach[span.start] = min(reach.get(span.start, inf), _REACH * sqrt(slope / bend))
        return reach

    def tangent_matrix(self) -> Array:
        return form(list(self.blocks()), self.objective.layout, self.objective.backend)

    def plain_blocks(self) -> Iterator[Block]:
        for run in self.objective.plain_runs:
            yield from Batch(run.sampled(self.theta), run.weights, None).blocks()

    def term_values(self, term: int) -> HostArray:
        """The term's expression at all its points."""
        backend, runs = self.objective.backend, self.objective.runs
        own = [backend.to_host(run.sampled(self.theta).result) for run in runs if run.term == term]
        return np.concatenate([part for parts in self.objective.team.gather(own) for part in parts])

    def squared_norms(self) -> HostArray:
        """For each term, the squared norm of its rows in each column."""
        objective, backend = self.objective, self.objective.backend
        squares = backend.xp.zeros((len(objective.pieces), objective.layout.size))
        for run, batch in zip(objective.runs, self.batches(), strict=True):
            for block in batch.blocks():
                for unknown in {index for index, _ in block.parts}:
                    for columns in objective.layout.models[unknown].blocks(4096):
                        rows = backend.xp.empty((columns.stop - columns.start, block.count))
                        block.fill(rows, unknown, columns, backend)
                        own = squares[run.term, objective.layout.spans[unknown]]
                        own[columns] += backend.xp.einsum("ij,ij->i", rows, rows)
        return backend.to_host(objective.team.sum(squares, backend))
