"""Two references that are not neural solvers. Each gives its seconds to an error, or inf."""

from math import inf
from time import perf_counter

import numpy as np
import scipy.optimize
import skfem
from contenders import truth
from skfem.models.poisson import laplace

import engd_np as engd


def scipy_on_our_jacobian(case, seed, target, limit):
    """`scipy.optimize.least_squares` on engd_np's own rows, start and weights."""
    view = engd.objective(case.problem, seed=seed)
    (u,) = case.truth
    inner, points = view._objective, np.random.default_rng(1).random((2, 2000))
    network = inner.layout.models[0].at(points, [(0, 0)], inner.backend)
    exact = truth("poisson-2d" if "y" in u._names else "heat-1d", points.T)
    began, measuring, reached = perf_counter(), 0.0, inf

    def residual(theta):
        return np.concatenate([batch.state for batch in view._point(theta).batches()])

    def watch(theta):
        nonlocal measuring, reached
        paused = perf_counter()
        if np.linalg.norm(network(theta).values[0, 0] - exact) <= target * np.linalg.norm(exact):
            reached = paused - began - measuring
        if reached < inf or paused - began - measuring > limit:
            raise StopIteration
        measuring += perf_counter() - paused

    scipy.optimize.least_squares(residual, view.theta0, view.tangents, ftol=None, xtol=None, gtol=1e-15, callback=watch)
    return reached


def finite_elements(problem, target):
    """scikit-fem's fastest degree and mesh that meet the error, assembly included. Heat is solved in space-time."""

    def exact(x):
        return truth(problem, np.moveaxis(x, 0, -1))

    def poisson(basis):
        load = skfem.LinearForm(lambda v, w: 2 * np.pi**2 * exact(w.x) * v)
        return skfem.condense(laplace.assemble(basis), load.assemble(basis), D=basis.get_dofs())

    def heat(basis):
        form = skfem.BilinearForm(lambda u, v, _: u.grad[0] * v + u.grad[1] * v.grad[1] / 4)
        start = basis.boundary(lambda x: x[0] == 0)  # the initial condition enters weakly, as upwinding does
        matrix = form.assemble(basis) + skfem.BilinearForm(lambda u, v, _: u * v).assemble(start)
        load = skfem.LinearForm(lambda v, w: exact(w.x) * v).assemble(start)
        return skfem.condense(matrix, load, D=basis.get_dofs(lambda x: (x[1] == 0) | (x[1] == 1)))

    def attempt(degree, refinements):
        began = perf_counter()
        basis = skfem.Basis(skfem.MeshQuad().refined(refinements), skfem.ElementQuadP(degree), intorder=2 * degree + 1)
        solution = skfem.solve(*(poisson if problem == "poisson-2d" else heat)(basis))
        seconds = perf_counter() - began
        fine = skfem.Basis(basis.mesh, skfem.ElementQuadP(degree), intorder=2 * degree + 6)
        gap, size = (
            skfem.Functional(lambda w: (w.u - exact(w.x)) ** 2).assemble(fine, u=u) for u in (solution, 0 * solution)
        )
        return seconds if np.sqrt(gap / size) <= target else inf

    return min(
        attempt(degree, refinements)
        for degree in (3, 4, 5, 6, 8)
        for refinements in (0, 1, 2, 3, 4)
        if degree << refinements <= 64
        for _ in range(2)
    )
