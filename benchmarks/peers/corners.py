"""`corner` and `four-holes` beside NGSolve: `pip install ngsolve`, then `python benchmarks/peers/corners.py`.

Both run in this process, on one thread, and find one value to eight digits. NGSolve is told which corners are singular,
and gets the fastest of a grid of settings, with its meshing timed. We get the fastest of some values of `tol`.
"""

from functools import partial
from itertools import product

import ngsolve
from netgen.geom2d import SplineGeometry
from racing import fastest
from threadpoolctl import threadpool_limits

import engd_np as engd
from engd_np.suite import problems

EIGHT_DIGITS = 1e-8
TOLERANCES = (1e-4, 3e-5, 1e-5, 3e-6, 1e-6, 3e-7, 1e-7, 3e-8, 1e-8, 1e-9)


def harmonic(mesh, order, wall_values, place):
    """Return the value at a place of the harmonic function with these values on the walls."""
    space = ngsolve.H1(mesh, order=order, dirichlet=".*")
    slope, other = map(ngsolve.grad, space.TnT())
    stiffness = ngsolve.BilinearForm(slope * other * ngsolve.dx, symmetric=True).Assemble()
    found = ngsolve.GridFunction(space)
    found.Set(wall_values, ngsolve.BND)
    found.vec.data -= stiffness.mat.Inverse(space.FreeDofs(), inverse="sparsecholesky") * (stiffness.mat * found.vec)
    return found(mesh(*place))


def corner(order, size, levels):
    shape, vertices = SplineGeometry(), [(0, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)]
    points = [shape.AppendPoint(*vertex, hpref=vertex == (1, 1)) for vertex in vertices]
    for start, end in zip(points, [*points[1:], points[0]], strict=True):
        shape.Append(["line", start, end])
    mesh = ngsolve.Mesh(shape.GenerateMesh(maxh=size))
    mesh.RefineHP(levels, 0.2)
    return harmonic(mesh, order, ngsolve.x**2, (0.99, 0.99))


def four_holes(order, size):
    shape = SplineGeometry()
    shape.AddRectangle((-0.5, -0.5), (0.5, 0.5), bc="outside")
    for centre in product((-0.3, 0.3), repeat=2):
        shape.AddCircle(centre, 0.1, leftdomain=0, rightdomain=1, bc="hole")
    mesh = ngsolve.Mesh(shape.GenerateMesh(maxh=size))
    mesh.Curve(order)
    return harmonic(mesh, order, mesh.BoundaryCF({"outside": 1}, default=0), (0, 0))


def compare(name, by_ngsolve, settings):
    case = problems[name]
    ((value, truth),) = [pair for pair in case.truth.items() if not pair[0]._free]

    def by_cells(tol):
        return engd.solve(case.problem, tol=tol)(value)

    def error(find, *setting):
        return abs(find(*setting) / truth - 1)

    theirs = fastest(partial(error, by_ngsolve), settings, EIGHT_DIGITS)
    ours = fastest(partial(error, by_cells), product(TOLERANCES), EIGHT_DIGITS)
    for label, (seconds, missed, setting) in {"NGSolve": theirs, "engd_np": ours}.items():
        print(f"{name:<12}{label:<9}{seconds:7.3f} s, {seconds / theirs[0]:5.1f} times, error {missed:.1e}, {setting}")


if __name__ == "__main__":
    ngsolve.SetNumThreads(1)
    with threadpool_limits(1):
        compare("corner", corner, product((6, 7, 8, 9, 10, 11), (2, 0.7), (7, 8, 9, 10)))
        compare("four-holes", four_holes, product((5, 6, 7, 8, 9, 10), (1, 0.2, 0.1)))
