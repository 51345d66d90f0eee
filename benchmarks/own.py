"""Users' own models, as ratios within one run."""

from statistics import median
from time import perf_counter

import numpy as np
import scipy.linalg
import scipy.optimize
from autograd import value_and_grad
from autograd.misc import flatten

import engd_np as engd
from engd_np.suite import problems

from . import own_models
from .common import tracked
from .scripts.harness import seconds

NETWORKS = {"2-64-1": (own_models.network, (64,)), "residual": (own_models.residual_network, (20, 20, 20))}


def tangent_ratio(name):
    """The tangents of a Laplacian at 900 points, over those of the built-in network with the same layers."""
    model, hidden = NETWORKS[name]
    square = engd.Box(x=(0, 1), y=(0, 1))
    fields = own_models.field(square, model, own_models.layers((2, *hidden, 1))), engd.Field(square, hidden=hidden)
    terms = (engd.Residual(engd.laplacian(u, *square.coordinates), square, points=900) for u in fields)
    views, factors = [engd.objective(engd.Problem(term)) for term in terms], iter(np.linspace(1, 1.1, 1000))

    def cost(view):
        """Each call is at a new θ, so it includes the evaluation."""
        return seconds(lambda: view.tangents(view.theta0 * next(factors)), 5)

    return median(cost(views[0]) / cost(views[1]) for _ in range(15))  # in turns, as the machine's speed drifts


def iterations_in_grams(solution, rows):
    """The mean time of an iteration, over that of AᵀA."""
    matrix = np.ones((rows, len(solution.theta)), order="F")
    gram = seconds(lambda: scipy.linalg.blas.dsyrk(1.0, matrix, trans=True), 3)
    return solution.history["seconds"][-1] / solution.iterations / gram


def loss_beside_lbfgs(budget, seed=0):
    """Ours over that of SciPy's L-BFGS-B, after the same time."""
    residual, nested = own_models.network_regression(seed=seed)
    ours, (theta0, nest) = engd.least_squares(residual, nested, max_time=budget, tol=0).energy, flatten(nested)
    theirs, end = value_and_grad(lambda theta: (residual(nest(theta)) ** 2).sum() / 2), perf_counter() + budget

    def stop(_):
        if perf_counter() > end:
            raise StopIteration

    options = {"maxiter": 10**9, "maxfun": 10**9, "ftol": 0, "gtol": 0}
    return (
        ours / scipy.optimize.minimize(theirs, theta0, jac=True, method="L-BFGS-B", callback=stop, options=options).fun
    )


def textbook_runs():
    """Moré, Garbow and Hillstrom's problems from x₀, 10x₀ and 100x₀, wherever the sum of squares is finite."""
    for name in (name for name in problems if name.startswith("mgh-")):
        case = problems[name]
        residual, start = case.problem
        for factor in (1, 10, 100):
            theta0 = start * factor if start.any() or factor == 1 else start + factor  # as in their paper's code
            with np.errstate(all="ignore"):
                is_finite = np.isfinite(np.sum(residual(theta0) ** 2))
            if is_finite:
                yield f"{name} × {factor}", residual, theta0, case.truth


def is_solved(squares, least):
    return squares <= least * (1 + 1e-5) + 1e-18


class Tangents:
    params, param_names = list(NETWORKS), ("network",)

    def track_over_built_in(self, name):
        return tracked(tangent_ratio(name))

    track_over_built_in.unit = "ratio"


class Solves:
    timeout = 180

    def setup_cache(self):
        softmax = engd.minimize(*own_models.softmax_regression())
        network = engd.least_squares(*own_models.network_regression(), max_iterations=40)
        if not softmax.success:
            raise RuntimeError(softmax.message)
        return softmax.iterations, iterations_in_grams(softmax, 50_000), iterations_in_grams(network, 5000)

    def track_softmax_iterations(self, figures):
        return tracked(figures[0])

    def track_softmax_iteration_over_gram(self, figures):
        return tracked(figures[1])

    def track_network_iteration_over_gram(self, figures):
        return tracked(figures[2])

    track_softmax_iterations.unit = "iterations"
    track_softmax_iteration_over_gram.unit = track_network_iteration_over_gram.unit = "ratio"


class Outcomes:
    timeout = 180

    def peakmem_softmax(self):
        engd.minimize(*own_models.softmax_regression(), max_iterations=1)

    def track_poisson_iterations(self):
        """To 2.4e-7: the most on five seeds."""
        counts = []
        for seed in range(5):
            case = own_models.poisson(own_models.network, own_models.layers((2, 64, 1), seed))
            solution = case.solve(engd.ENGD(), seed=seed, callback=lambda state, c=case: c.error(state) <= 2.4e-7)
            if solution.status != "stopped":
                raise RuntimeError(f"seed {seed} never reached the error")
            counts.append(solution.iterations)
        return tracked(max(counts))

    def track_loss_over_lbfgs(self):
        """After 10 s each. Below the floor, it follows the machine's speed more than the code."""
        return tracked(loss_beside_lbfgs(10), floor=1e-4)

    def track_textbook_misses(self):
        """The runs that miss the global minimum, or reach it and call that a failure."""
        runs = ((engd.least_squares(residual, theta0), least) for _, residual, theta0, least in textbook_runs())
        return tracked(sum(not (one.success and is_solved(2 * one.energy, least)) for one, least in runs))

    track_poisson_iterations.unit, track_loss_over_lbfgs.unit, track_textbook_misses.unit = (
        "iterations",
        "ratio",
        "runs",
    )
