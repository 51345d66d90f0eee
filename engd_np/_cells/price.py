"""What an iteration on some meshes will cost, in work and in memory."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from .._assembly.assembler import Assembler
from .._assembly.batches import curved_groups
from .._assembly.cell_rules import INTEGRATION_DENSITY
from .._assembly.statement import Statement
from .._assembly.suitability import axis_orders, by_domain, governing
from .._backend import HostArray
from .._geometry import Mesh
from .._language import Domain, Field
from .._sparse.pattern import connected
from .._work import work_of
from .numbering import numbering
from .projection import cut_cells, pieces_in
from .transfer import Meshes

_LARGEST_FRONT = {1: 0.0, 2: 0.8, 3: 0.4}
"""By dimension, as a share of the links on a cut across the mesh."""
_ROWS_IF_CUT = 1.5
"""A cut cell has the rows of so many whole ones, and of one more for each of its pieces."""
_ROWS_IF_TOTAL = 0.6
"""A cell with only the modes up to a total degree has this share of those."""
_ENTRIES_PER_KERNEL_ENTRY = 3
"""A point, a node of its integral and a mode there take the time of so many plain entries."""
_SQUARES = 6
"""The factors of all fronts take the memory of so many of the largest."""
_TERMS_PER_FIELD = 2
"""An equation and a condition. The true number would make the last mesh depend on how conditions are grouped."""
MOST_FLOATS = 2**27
"""Unless `tol` is 0, a mesh takes at most 1 GiB."""


class Price(NamedTuple):
    work: float
    floats: float


def _systems(statement: Statement, fields: Sequence[Field]) -> list[list[Field]]:
    """Group the fields that equations or energies tie together inside their domain."""
    terms = [set(governing(statement, field)) for field in fields]
    labels = connected(np.array([[bool(one & other) for one in terms] for other in terms]))
    return [list(compress(fields, labels == label)) for label in np.unique(labels)]


def _rows_per_node(statement: Statement, fields: Sequence[Field], dimension: int) -> float:
    """An energy has more points, and at each a row for each of its curved leaves."""
    energies = {term for field in fields for term in governing(statement, field)} & set(statement.energies)
    curved = sum(len(group) for term in energies for group in curved_groups(statement.programs[term].second_partials))
    return float(curved * INTEGRATION_DENSITY**dimension or len(fields))


def _nodes_in_cells(domain: Domain, mesh: Mesh) -> HostArray:
    nodes = (mesh.degrees + 1.0).prod(axis=1)
    for cell in cut_cells(domain, mesh):
        nodes[cell] *= _ROWS_IF_CUT + len(pieces_in(domain, mesh.boxes[cell].tolist()))
    return np.asarray(nodes * _ROWS_IF_TOTAL if mesh.is_total else nodes)


def _price_of_system(statement: Statement, fields: Sequence[Field], mesh: Mesh, nodes: HostArray) -> Price:
    """A cell's QR has its own rows and columns, and links to its neighbours. The largest front cuts across the mesh."""
    orders = np.sum([axis_orders(statement, field) for field in fields], axis=0)
    columns = len(fields) * np.diff(numbering(mesh).starts)
    rows = _rows_per_node(statement, fields, mesh.dimension) * nodes
    inner_faces = (mesh.boxes != mesh.bounds).sum(axis=2)
    nodes_on_face = (mesh.degrees + 1.0).prod(axis=1, keepdims=True) / (mesh.degrees + 1.0)
    links = (inner_faces * nodes_on_face) @ orders
    front = links.mean() * len(mesh) ** (1 - 1 / mesh.dimension) * _LARGEST_FRONT[mesh.dimension]

    flops = 2 * (rows * columns**2 + links * (columns + links) ** 2 + links**3).sum() + front**3
    entries = ((rows + links) * columns).sum()
    for kernel in statement.kernels:
        if kernel._varies:
            kernel_nodes = INTEGRATION_DENSITY * rows.sum() ** (kernel._domain._dimension / mesh.dimension)
            entries += _ENTRIES_PER_KERNEL_ENTRY * rows.sum() * kernel_nodes * columns.mean()
    work = work_of(blocks=len(mesh) * (len(fields) + orders.sum()), entries=entries, flops=flops)
    floats = ((rows + links) * (2 * columns + links)).sum() + _SQUARES * front**2
    return Price(float(work), float(floats))


def price(statement: Statement, meshes: Meshes) -> Price:
    groups = by_domain(statement)
    prices = [Price(work_of(passes=_TERMS_PER_FIELD * len(statement.plain_fields)), 0.0)]
    for domain, mesh in meshes.items():
        nodes = _nodes_in_cells(domain, mesh)
        prices += [_price_of_system(statement, fields, mesh, nodes) for fields in _systems(statement, groups[domain])]
    return Price(sum(one.work for one in prices), sum(one.floats for one in prices))


def fits_in_memory(assembler: Assembler, floats: float, tol: float) -> bool:
    """Return whether every rank has twice so many, as the price may be half the truth."""
    fits = assembler.backend.has_room(2 * floats) and (floats < MOST_FLOATS or not tol)
    return all(assembler.communicator.gather(fits))
