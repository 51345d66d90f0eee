"""Putting fields on meshes: their first ones, those of an earlier solution, or finer ones."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from .._backend import HostArray
from .._discretisation import Discretisation, Statement, Stream, axis_orders, by_domain, clips_exactly
from .._geometry import Mesh, Slabs, TotalDegreeCell
from .._language import Domain, Field
from .._models import Cells, Network, lifted, numbering
from .._settings import Meshing, Penalty
from .growth import with_models
from .phase import Refinement
from .survey import Surveyor
from .transfer import Projection, box_of, values_of


def least_degrees(statement: Statement, fields: Sequence[Field]) -> list[int]:
    orders = np.max([axis_orders(statement, field) for field in fields], axis=0)
    least: list[int] = (orders + Meshing.above_order).tolist()
    return least


def first_mesh(statement: Statement, domain: Domain, fields: Sequence[Field]) -> Mesh:
    mesh = Surveyor(statement, domain, fields).first_mesh(least_degrees(statement, fields))
    if len(mesh) > 1 or clips_exactly(domain):
        return mesh
    return TotalDegreeCell(mesh.boxes, np.full_like(mesh.degrees, max(mesh.degrees.max(), Meshing.first_total_degree)))


def meshes_of(statement: Statement, chosen: Discretisation) -> dict[Domain, Mesh]:
    return {
        domain: model.mesh
        for domain, fields in by_domain(statement).items()
        for field in fields
        if isinstance(model := chosen.models[statement.index[field]], Cells)
    }


def _is_raised(mesh: Mesh, other: Mesh) -> bool:
    """Whether only degrees have risen, so that no projection is needed."""
    is_alike = type(mesh) is type(other) and np.array_equal(mesh.boxes, other.boxes)
    return is_alike and bool((mesh.degrees <= other.degrees).all())


def moved_to(
    statement: Statement, start: Refinement, meshes: Mapping[Domain, Mesh], level: Collection[int] = ()
) -> Refinement:
    """The same fields on these meshes. Those that are to be `level` keep only their offsets."""
    new, (chosen, theta, *_) = {}, start
    for domain, fields in by_domain(statement).items():
        projection = None
        for index in map(statement.index.__getitem__, fields):
            old = chosen.models[index]
            assert isinstance(old, Cells | Network)
            model = Cells(meshes[domain], old.offset, old.scale)
            if index in level:
                new[index] = model, np.zeros(model.size)
            elif isinstance(old, Cells) and old.mesh == model.mesh:
                continue
            elif isinstance(old, Cells) and _is_raised(old.mesh, model.mesh):
                new[index] = model, lifted(theta[chosen.layout.spans[index]], old.mesh, model.mesh)
            else:
                projection = projection or Projection.on(domain, model.mesh)
                values = values_of(replace(old, offset=0.0, scale=1.0), theta[chosen.layout.spans[index]])
                new[index] = model, projection.coefficients(values(projection.points))
    return with_models(chosen.without_additions(), theta, new)


def _tiles(mesh: Mesh, domain: Domain) -> bool:
    """Whether its cells cover the domain, and each has a part in it."""
    found = domain._rule(Meshing.probes, np.random.default_rng(0)).points
    points = np.array([found[name] for name in domain._names])
    low, high = mesh.boxes[mesh.locate(points)].T
    return (
        np.array_equal(mesh.bounds, list(domain._bounds.values()))
        and bool(((low <= points) & (points <= high)).all())
        and all(domain._clipper.tight(box_of(domain, box)) for box in mesh.boxes.tolist())
    )


def on_cells(statement: Statement, start: Refinement, given: Collection[int]) -> Refinement:
    """A mesh is kept if it still suits its domain. Fields with no `given` start are level, or nearly."""
    meshes = meshes_of(statement, start.chosen)
    for domain, fields in by_domain(statement).items():
        least, mesh = least_degrees(statement, fields), meshes.get(domain)
        if mesh is None or isinstance(mesh, Slabs) or not ((mesh.degrees >= least).all() and _tiles(mesh, domain)):
            meshes[domain] = first_mesh(statement, domain, fields)
    # An eigenvalue's or a coefficient's tangent vanishes with its field, so that needs a start of some size.
    level = set() if statement.has_parameters else {statement.index[one] for one in statement.networks} - set(given)
    chosen, theta, *_ = moved_to(statement, start, meshes, level)
    for index in level if statement.is_nonlinear else ():
        model, rng = chosen.models[index], chosen.random(Stream.RIPPLES, index)
        assert isinstance(model, Cells)
        is_quadratic = np.concatenate(numbering(model.mesh).modes, axis=1).sum(axis=0) <= 2
        theta[chosen.layout.spans[index]] = Meshing.ripple * rng.normal(size=model.size) * is_quadratic
    penalty = (Penalty.first_beside_energy if statement.energies else Penalty.first) if statement.is_fit else 1.0
    weights = tuple(penalty if term in statement.equations else weight for term, weight in enumerate(chosen.weights))
    return Refinement(chosen._replace(weights=weights, penalty=penalty, density=1.0, relaxations=()), theta)


def fitted_cells(
    statement: Statement,
    start: Refinement,
    frames: Mapping[Field, tuple[float, float]],
    values: Callable[[Field, HostArray], HostArray],
) -> Refinement:
    """First meshes for fields of any model, from their offsets and scales and their values at any points."""
    new = {}
    for domain, fields in by_domain(statement).items():
        mesh = first_mesh(statement, domain, fields)
        projection = Projection.on(domain, mesh)
        for field in fields:
            model = Cells(mesh, *frames[field])
            own = np.nan_to_num((values(field, projection.points) - model.offset) / model.scale, posinf=0, neginf=0)
            new[statement.index[field]] = model, projection.coefficients(own)
    return on_cells(statement, with_models(start.chosen.without_additions(), start.theta, new), list(new))


def elevated(start: Refinement) -> Refinement:
    """Each field raised by its own size, as a random one may have next to no part in a ground state."""
    theta = start.theta.copy()
    for model, span in zip(start.chosen.models, start.chosen.layout.spans, strict=True):
        if isinstance(model, Cells):
            constants, size = span.start + numbering(model.mesh).starts[:-1], np.linalg.norm(theta[span])
            theta[constants] += np.copysign(min(size / len(model.mesh) ** 0.5, 1.0), theta[constants].sum())
    return start._replace(theta=theta)
