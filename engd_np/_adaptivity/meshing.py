"""Fields on other meshes, and what a run has shown of those that they are on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from .._backend import HostArray
from .._discretisation import Discretisation, Discretiser, ProblemObjective, Statement, axis_orders, by_domain, reach
from .._geometry import Mesh
from .._language import Domain, Field
from .._models import Cells, Model, Network, numbering
from .._settings import Cost, Meshing
from .diagnostics import Diagnostics
from .imbalance import Imbalance
from .phase import Refinement
from .spectra import Spectra, spectra
from .subdivision import Subdivider
from .survey import Surveyor
from .transfer import Projection, box_of, is_cut, pieces_in, values_of


def least_degrees(statement: Statement, fields: Sequence[Field]) -> list[int]:
    orders = np.max([axis_orders(statement, field) for field in fields], axis=0)
    least: list[int] = (orders + Meshing.above_order).tolist()
    return least


def meshes_of(statement: Statement, chosen: Discretisation) -> dict[Domain, Mesh]:
    models = {domain: chosen.models[statement.index[fields[0]]] for domain, fields in by_domain(statement).items()}
    return {domain: model.mesh for domain, model in models.items() if isinstance(model, Cells)}


def suits_mesh(domain: Domain, mesh: Mesh, least: Sequence[int]) -> bool:
    """Whether its cells cover the domain, and each has a part in it."""
    found = domain._rule(Meshing.probes, np.random.default_rng(0)).points
    points = np.array([found[name] for name in domain._names])
    low, high = mesh.boxes[mesh.locate(points)].T
    covers = np.array_equal(mesh.bounds, list(domain._bounds.values())) and ((low <= points) & (points <= high)).all()
    return bool(covers and (mesh.degrees >= least).all() and all(domain._clipper.tight(box_of(domain, box)) for box in mesh.boxes.tolist()))


def _with_models(chosen: Discretisation, theta: HostArray, new: Mapping[int, tuple[Model, HostArray]]) -> Refinement:
    old = [(model, theta[span]) for model, span in zip(chosen.models, chosen.layout.spans, strict=True)]
    models, parts = zip(*(new.get(index, pair) for index, pair in enumerate(old)), strict=True)
    return Refinement(chosen.without_additions()._replace(models=models), np.concatenate(parts))


def moved_to(statement: Statement, chosen: Discretisation, theta: HostArray, meshes: Mapping[Domain, Mesh], level: Sequence[int] = ()) -> Refinement:
    """The same fields on these meshes. Those that are to be `level` keep only their offsets."""
    new, spans = {}, chosen.layout.spans
    for domain, fields in by_domain(statement).items():
        projection = None
        for index in map(statement.index.__getitem__, fields):
            old = chosen.models[index]
            assert isinstance(old, Cells | Network)
            model = Cells(meshes[domain], old.offset, old.scale)
            if index in level:
                new[index] = model, np.zeros(model.size)
            elif not (isinstance(old, Cells) and old.mesh == model.mesh):
                projection = projection or Projection.on(domain, model.mesh)
                values = values_of(replace(old, offset=0.0, scale=1.0), theta[spans[index]])(projection.points)
                new[index] = model, projection.coefficients(values)
    return _with_models(chosen, theta, new)


def cost(statement: Statement, meshes: Mapping[Domain, Mesh]) -> tuple[float, float]:
    """Of one iteration: rough seconds on one core, and floats. They are counted, not timed, so that runs repeat."""
    seconds, floats, groups = Cost.per_term * len(statement.terms), 0.0, by_domain(statement)
    for domain, mesh in meshes.items():
        fields, nodes = groups[domain], mesh.degrees + 1.0
        orders = np.sum([axis_orders(statement, field) for field in fields], axis=0)
        sizes, rows = len(fields) * np.diff(numbering(mesh).starts), len(fields) * nodes.prod(axis=1)
        rows *= [Cost.cut + len(pieces_in(domain, box)) if is_cut(domain, box) else 1 for box in mesh.boxes.tolist()]
        links = ((mesh.boxes != mesh.bounds).sum(axis=2) * nodes.prod(axis=1, keepdims=True) / nodes) @ orders
        front = links.mean() * len(mesh) ** (1 - 1 / mesh.dimension) * Cost.fronts[mesh.dimension]
        flops = 2 * (rows * sizes**2 + links * (sizes + links) ** 2 + Cost.merges * links**3).sum() + front**3
        seconds += Cost.per_flop * flops + Cost.per_entry * ((rows + links) * sizes).sum() + Cost.per_cell * len(mesh) * (len(fields) + orders.sum())
        floats += ((rows + links) * (2 * sizes + links)).sum() + Cost.squares * front**2
    return float(seconds), float(floats)


class Resolution:
    """What the best iterate of a run says of its meshes. `chosen` and `theta` are in the scales that it has shown."""

    def __init__(self, now: Diagnostics) -> None:
        self._now, self._statement = now, now.statement
        self._groups, self.meshes = by_domain(now.statement), meshes_of(now.statement, now.chosen)
        self._projections = {domain: Projection.on(domain, mesh) for domain, mesh in self.meshes.items()}
        new = {}
        for domain, fields in self._groups.items():
            for index in map(now.statement.index.__getitem__, fields):
                model, theta = now.chosen.models[index], now.theta[now.objective.layout.spans[index]]
                assert isinstance(model, Cells)
                size = _size(self._projections[domain], theta)
                if size > Meshing.noise and not 1 / Meshing.rescaling < size < Meshing.rescaling:
                    new[index] = replace(model, scale=model.scale * size), theta / size
        self.chosen, self.theta, *_ = _with_models(now.chosen, now.theta, new)
        self.is_rescaled = bool(new)

    @cached_property
    def objective(self) -> ProblemObjective:
        """With its rows scaled for this iterate."""
        now: Diagnostics = self._now
        discretiser: Discretiser = now.discretiser
        return discretiser.objective(self.chosen, self.theta) if self.is_rescaled or now.statement.is_nonlinear else now.objective

    @cached_property
    def _subdividers(self) -> dict[Domain, Subdivider]:
        found, statement, scales = {}, self._statement, self.objective.cells.scales
        for domain, fields in self._groups.items():
            mesh = self.meshes[domain]
            indices = [statement.index[field] for field in fields]
            thetas = [self.theta[self.objective.layout.spans[index]] for index in indices]
            own = spectra(self._projections[domain], thetas, [scales.models[at].scale / scales.units[at] for at in indices], self._imbalance.by_cell(mesh), max(map(statement.order, fields)))
            vertices, least = Surveyor(statement, domain, fields).vertices(), least_degrees(statement, fields)
            found[domain] = Subdivider(domain, mesh, own, scales.importance[mesh], self._imbalance.by_cell(mesh), vertices, least)
        return found

    @cached_property
    def error(self) -> float:
        return max(own.error for own in self._subdividers.values())

    @cached_property
    def _imbalance(self) -> Imbalance:
        is_own = self.objective is self._now.objective
        return Imbalance(self._statement, self._now.point if is_own else self.objective.evaluate(self.objective.theta0))

    @property
    def imbalance(self) -> float:
        """The largest scaled residual of an equation, with its seams."""
        return max(self._imbalance.by_term.values(), default=0.0)

    def refined(self, target: float) -> dict[Domain, Mesh]:
        return {domain: own.refined(target) for domain, own in self._subdividers.items()}

    def sharpened(self, bound: float) -> dict[Domain, Mesh]:
        return {domain: own.sharpened(bound) for domain, own in self._subdividers.items()}


def _size(projection: Projection, theta: HostArray) -> float:
    """A field's root mean square, overall or in a cell that matters: a layer does, and a singular corner doesn't."""
    mesh, starts = projection.mesh, numbering(projection.mesh).starts
    squares = np.add.reduceat(theta * theta, starts[:-1])
    for cell, (_, matrix) in projection.cut.items():
        squares[cell] = ((theta[starts[cell] : starts[cell + 1]] @ matrix) ** 2).sum()
    volumes = mesh.shares.prod(axis=1)
    return float(np.sqrt(max(squares @ volumes / volumes.sum(), (squares * reach(mesh) ** 3).max())))
