"""Three of the suite's problems for scikit-fem: quadrilaterals of high degree, on meshes made by hand for each.

A run makes its mesh, assembles and solves. None uses a symmetry.
"""

from functools import partial
from itertools import pairwise, product

import numpy as np
import skfem
from scipy.special import y0
from skfem.helpers import dot
from skfem.mapping import MappingIsoparametric
from skfem.models.poisson import laplace, mass

pi = np.pi


class Oriented(skfem.ElementQuadP):
    """Its odd modes on an edge follow the mesh's numbering, so that neighbours may run along it either way."""

    def gbasis(self, mapping, unit, i, tind=None):
        (field,), (edge, mode) = super().gbasis(mapping, unit, i, tind), divmod(i - 4, self.facet_dofs)
        if not (0 <= edge < 4 and mode % 2):
            return (field,)
        start, end = mapping.mesh.t[[(0, 1), (1, 2), (3, 2), (0, 3)][edge], :]
        sign = np.sign(end - start)[slice(None) if tind is None else tind, None]
        return (skfem.DiscreteField(value=sign * np.asarray(field), grad=sign * field.grad),)


def grids(blocks):
    """One mesh of several grids, each an array of coordinates × rows × columns."""
    corners = [np.stack([p[:, :-1, :-1], p[:, 1:, :-1], p[:, 1:, 1:], p[:, :-1, 1:]], axis=1) for p in blocks]
    corners = np.concatenate([own.reshape(2, 4, -1) for own in corners], axis=2)
    points, elements = np.unique(corners.reshape(2, -1).round(14) + 0.0, axis=1, return_inverse=True)
    return skfem.MeshQuad(np.ascontiguousarray(points), elements.reshape(4, -1))


def solved(basis, matrix, values):
    """With the L² projection of these values on the boundary."""
    rim, dofs = basis.boundary(), basis.get_dofs().all()
    load = skfem.LinearForm(lambda v, w: values(w.x) * v).assemble(rim)
    fixed = skfem.solve(*skfem.condense(mass.assemble(rim), load, I=dofs))
    return skfem.solve(*skfem.condense(matrix, x=fixed, D=dofs))


def corner(levels, degree):
    """Rings of six elements that shrink by 0.3 towards the corner, which is moved to the origin."""
    radii = 0.3 ** np.arange(levels + 1.0)
    outline = np.array([[0, -1, -1, -1, 0, 1, 1], [1, 1, 0, -1, -1, -1, 0]], dtype=float)
    rings = outline[:, None] * radii[:, None]
    inner = rings[:, -1]
    tips = [
        np.array([[inner[:, at], inner[:, at + 1]], [[0, 0], inner[:, at + 2]]]).transpose(2, 0, 1) for at in (0, 2, 4)
    ]
    basis = skfem.Basis(grids([rings, *tips]), Oriented(degree), intorder=2 * degree + 1)
    u = solved(basis, laplace.assemble(basis), lambda x: (1 + x[0]) ** 2)
    return lambda: abs((basis.probes(np.array([[-0.01], [-0.01]])) @ u)[0] / 1.0267919261073 - 1)


def around_hole(side, turn, rise):
    """From a hole (rise 0) to a side of its quadrant (rise 1), along which `turn` goes from 0 to 1."""
    corners = np.array([[0.5, 0, 0, 0.5, 0.5], [0.5, 0.5, 0, 0, 0.5]])
    angles = np.unwrap(np.arctan2(corners[1] - 0.3, corners[0] - 0.3))
    angle = (1 - turn) * angles[side] + turn * angles[side + 1]
    outer = [(1 - turn) * own[side] + turn * own[side + 1] for own in corners]
    return (1 - rise) * (0.3 + 0.1 * np.array([np.cos(angle), np.sin(angle)])) + rise * np.array(outer)


class Exact(MappingIsoparametric):
    """The Jacobian of `around_hole`, by a complex step. Laplace's form doesn't see a quadrant's reflection."""

    def __init__(self, mesh, turns, rises):
        super().__init__(mesh, mesh.elem())
        self.spans = np.array(
            [
                (side, *turn, *rise)
                for _, side, turn, rise in product(range(4), range(4), pairwise(turns), pairwise(rises))
            ]
        ).T[..., None]

    def _J(self, i, j, unit, tind=None):
        side, start, end, low, high = self.spans
        unit = unit + 1e-30j * np.eye(2)[j, :, None]
        return (
            around_hole(side.astype(int), start + (end - start) * unit[0], low + (high - low) * unit[1])[i].imag / 1e-30
        )


def four_holes(count, degree):
    """Each quadrant has four curved blocks of count² elements, graded towards its hole."""
    turns, rises = np.linspace(0, 1, count + 1), (3 ** np.linspace(0, 1, count + 1) - 1) / 2
    blocks = [around_hole(side, *np.meshgrid(turns, rises, indexing="ij")) for side in range(4)]
    mesh = grids([np.reshape(signs, (2, 1, 1)) * block for signs in product((1, -1), repeat=2) for block in blocks])
    basis = skfem.Basis(mesh, Oriented(degree), Exact(mesh, turns, rises), intorder=2 * degree + 1)
    fixed = basis.zeros()
    fixed[basis.nodal_dofs[0, abs(mesh.p).max(axis=0) > 0.499]] = 1
    u = skfem.solve(*skfem.condense(laplace.assemble(basis), x=fixed, D=basis.get_dofs()))
    return lambda: abs(u[basis.nodal_dofs[0, np.hypot(*mesh.p).argmin()]] / 0.233584922311 - 1)


def many_waves(count, degree, wavenumber=2 * pi * 20.13):
    def truth(x):
        return y0(wavenumber * np.hypot(x[0] + 0.2, x[1] - 0.3))

    mesh = grids([np.array(np.meshgrid(*[np.linspace(0, 1, count + 1)] * 2, indexing="ij"))])
    basis = skfem.Basis(mesh, Oriented(degree), intorder=2 * degree + 1)
    form = skfem.BilinearForm(lambda u, v, _: dot(u.grad, v.grad) - wavenumber**2 * u * v)
    u = solved(basis, form.assemble(basis), truth)

    def error():
        gap, size = (skfem.Functional(lambda w: (w.u - truth(w.x)) ** 2).assemble(basis, u=own) for own in (u, 0 * u))
        return np.sqrt(gap / size)

    return error


def series(run, sizes, degrees):
    return [[partial(run, size, degree) for degree in degrees] for size in sizes]


SERIES = {
    "corner": partial(series, corner, (4, 8, 12, 16), range(3, 15)),
    "four-holes": partial(series, four_holes, (1, 2, 3, 4, 6), range(3, 15)),
    "many-waves": partial(series, many_waves, (12, 16, 24), range(6, 17, 2)),
}
