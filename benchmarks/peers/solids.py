"""Two brackets and an inclusion, beside NGSolve: `pip install ngsolve`, then `python benchmarks/peers/solids.py`.

Both run in this process, on one thread. NGSolve is told which edges are singular, and gets the fastest of a grid of
settings that reaches the error, with its meshing timed. We get the fastest of some values of `tol`, and no options.
"""

import sys
from functools import partial
from itertools import product
from pathlib import Path

import ngsolve
from netgen import occ
from racing import fastest, timed
from threadpoolctl import threadpool_limits

import engd_np as engd

sys.path.insert(0, str(Path(__file__).parents[2]))

from benchmarks.solids import bracket, inclusion


def sway_by_ngsolve(is_drilled, order, size, levels):
    solid = occ.Box((0, 0, 0), (60, 40, 10)) + occ.Box((50, 0, 0), (60, 40, 50))
    if is_drilled:
        solid -= occ.Cylinder((25, 20, -1), occ.Z, r=5, h=12)
    solid.faces.Min(occ.X).name, solid.faces.Max(occ.Z).name = "held", "top"
    for edge in solid.edges:
        x, y, z = edge.center
        if abs(x) < 1e-6 or (abs(x - 50) < 1e-6 and abs(y - 20) < 1e-6 and abs(z - 10) < 1e-6):
            edge.hpref = 1
    mesh = ngsolve.Mesh(occ.OCCGeometry(solid).GenerateMesh(maxh=size))
    mesh.RefineHP(levels, 0.2)
    mesh.Curve(order)

    space = ngsolve.VectorH1(mesh, order=order, dirichlet="held")
    strain, other = (ngsolve.Sym(ngsolve.grad(one)) for one in space.TnT())
    density = 2 * ngsolve.InnerProduct(strain, other) + 1.5 * ngsolve.Trace(strain) * ngsolve.Trace(other)
    stiffness = ngsolve.BilinearForm(2.1e5 / 2.6 * density * ngsolve.dx, symmetric=True).Assemble()
    load = ngsolve.LinearForm(space.TestFunction()[0] * ngsolve.ds("top")).Assemble()
    found = ngsolve.GridFunction(space)
    found.vec.data = stiffness.mat.Inverse(space.FreeDofs(), inverse="sparsecholesky") * load.vec
    return ngsolve.InnerProduct(load.vec, found.vec) / 400


def current_by_ngsolve(order, size):
    plate, disk = occ.MoveTo(-1, -1).Rectangle(2, 2).Face(), occ.Circle((0.1, 0.2), 0.5).Face()
    plate.edges.Min(occ.X).name, plate.edges.Max(occ.X).name, disk.name = "left", "right", "disk"
    mesh = ngsolve.Mesh(occ.OCCGeometry(occ.Glue([plate - disk, disk]), dim=2).GenerateMesh(maxh=size))
    mesh.Curve(order)

    space = ngsolve.H1(mesh, order=order, dirichlet="left|right")
    slope, other = map(ngsolve.grad, space.TnT())
    conductivity = mesh.MaterialCF({"disk": 100}, default=1)
    stiffness = ngsolve.BilinearForm(conductivity * slope * other * ngsolve.dx, symmetric=True).Assemble()
    found = ngsolve.GridFunction(space)
    found.Set(1, definedon=mesh.Boundaries("right"))
    found.vec.data -= stiffness.mat.Inverse(space.FreeDofs(), inverse="sparsecholesky") * (stiffness.mat * found.vec)
    return ngsolve.InnerProduct(found.vec, stiffness.mat * found.vec)  # twice the energy, which is the current


def compare(name, part, limit, tolerances, by_ngsolve, settings):
    def our_error(tol=1e-12):
        return part.error(engd.solve(part.problem, tol=tol))

    runs = {
        "NGSolve": fastest(lambda *setting: abs(by_ngsolve(*setting) / part.value - 1), settings, limit),
        "the best tol": fastest(our_error, product(tolerances), limit),
        "no options": timed(our_error, ()),
    }
    for label, (seconds, error, setting) in runs.items():
        ratio = seconds / runs["NGSolve"][0]
        print(f"{name:<16}{label:<14}{seconds:6.2f} s, {ratio:5.1f} times, error {error:.1e}, {setting}", flush=True)


if __name__ == "__main__":
    ngsolve.SetNumThreads(1)
    with threadpool_limits(1):
        for name, is_drilled in (("bracket", False), ("drilled bracket", True)):
            settings = product((3, 4), (20, 12), (1, 2, 3))
            compare(name, bracket(is_drilled), 1e-3, (2e-3, 1e-3), partial(sway_by_ngsolve, is_drilled), settings)
        settings = product((5, 6, 7, 8, 10), (1, 0.5, 0.3))
        compare("inclusion", inclusion(), 1e-8, (1e-4, 1e-5, 1e-6, 1e-7), current_by_ngsolve, settings)
