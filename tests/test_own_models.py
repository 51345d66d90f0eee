"""Users' own models are models like any other."""

import autograd.numpy as anp
import numpy as np
import pytest
from autograd import grad, hessian, jacobian
from autograd.scipy.special import logsumexp
from zoo import NETWORK_FORMS, assert_close

import engd_np as engd
from benchmarks import own_models
from engd_np._autodiff import Hessian
from engd_np._backend import HOST
from engd_np._core import damped_direction

RNG = np.random.default_rng(0)
X, Y, LABELS = RNG.normal(size=(30, 4)), RNG.normal(size=(30, 3)), RNG.integers(0, 3, 30)
THETA = RNG.normal(size=12) / 2


def scores(theta):
    return anp.sin(X @ theta.reshape(4, 3))


def cross_entropy(rho):
    return anp.mean(logsumexp(rho, axis=1) - rho[np.arange(30), LABELS])


FUNCTIONALS = {
    "diagonal": (lambda rho: anp.sum(anp.cosh(rho - Y)), scores, [1]),
    "softmax": (cross_entropy, scores, [3]),
    "classes first": (lambda rho: cross_entropy(rho.T), lambda theta: scores(theta).T, [3]),
    "flattened": (lambda rho: cross_entropy(rho.reshape(3, 30).T), lambda theta: scores(theta).T.ravel(), [3]),
    "with a ridge": (
        lambda rho: cross_entropy(rho[:90].reshape(30, 3)) + anp.sum(rho[90:] ** 2),
        lambda theta: anp.concatenate([scores(theta).ravel(), theta]),
        [1, 3],
    ),
    "mean and spread": (
        lambda rho: anp.sum((rho[:, 0] - Y[:, 0]) ** 2 * anp.exp(-rho[:, 1]) + rho[:, 1]),
        scores,
        [1, 2],
    ),
    "not convex": (lambda rho: anp.sum(anp.log1p((rho - Y) ** 2)), scores, [1]),
    "linear": (lambda rho: anp.sum(rho * Y), scores, [1]),
    "coupled": (lambda rho: anp.sqrt(anp.sum((rho - Y) ** 2)), scores, None),
    "banded": (lambda rho: anp.sum(anp.diff(rho.ravel()) ** 4), scores, None),
}


@pytest.mark.filterwarnings("ignore:Output seems independent")
@pytest.mark.parametrize("name", FUNCTIONALS)
def test_blocks_of_the_second_derivative_are_found_and_give_the_gram_matrix(name):
    functional, model, sizes = FUNCTIONALS[name]
    view, rho = engd.objective(functional, model, THETA), model(THETA)
    partition = view._objective.functions.partition
    assert (partition and [members.shape[1] for members in partition]) == sizes
    tangents, curvature = jacobian(model)(THETA).reshape(-1, 12), hessian(functional)(rho).reshape(rho.size, -1)
    assert_close(view.gram(THETA), tangents.T @ curvature @ tangents, 1e-13)
    assert_close(
        view._objective.linearise(view._point(THETA)).gradient, grad(lambda t: functional(model(t)))(THETA), 1e-13
    )


def test_blocks_are_checked_at_each_point():
    def functional(rho):
        return anp.sum(rho**2) + (rho[0] * rho[1] if rho[0] > 0 else 0.0)

    view = engd.objective(functional, lambda theta: theta, [-1.0, 1.0, 1.0])
    assert_close(view.gram([1.0, 1.0, 1.0]), [[2, 1, 0], [1, 2, 0], [0, 0, 2]], 1e-14)


def test_softmax_takes_a_few_products_and_a_few_iterations(monkeypatch):
    problem, times, calls = own_models.softmax_regression(600, 20, 4), Hessian.times, []
    view = engd.objective(*problem)
    monkeypatch.setattr(Hessian, "times", lambda self, vector: calls.append(1) or times(self, vector))
    view.gram(view.theta0)
    assert len(calls) == 4 + 1
    solution = engd.minimize(*problem)
    assert (solution.status, solution.success) == ("converged", True)
    assert solution.iterations <= 15
    assert abs(view.gradient(solution.x)).max() < 1e-13


def test_a_loss_with_negative_curvature_keeps_order_two():
    data, iterates = X @ np.arange(4.0) + np.where(np.arange(30) % 3, 0.3, 3) * Y[:, 0], []
    solution = engd.minimize(
        lambda rho: anp.sum(anp.log1p((rho - data) ** 2)),
        lambda theta: X @ theta,
        np.arange(4.0) + 0.4,
        tol=0,
        callback=lambda state: iterates.append(state.theta),
    )
    errors = np.linalg.norm(iterates - solution.x, axis=1)
    assert np.sum((errors < 1e-3) & (errors > 1e-13)) <= 3


def objectives():
    residual, start = own_models.network_regression(300, (3, 8, 1))
    small = [(weights * 1e-3, bias) for weights, bias in start[:1]] + start[1:]
    yield engd.objective(*own_models.softmax_regression(100, 6, 3))
    yield engd.objective(lambda rho: anp.sum(anp.cosh(rho)), residual, small)
    yield engd.objective(own_models.poisson(own_models.residual_network, own_models.layers((2, 5, 5, 1))).problem)


@pytest.mark.parametrize("form", NETWORK_FORMS)
@pytest.mark.parametrize("index", range(3))
def test_every_form_gives_the_damped_step(form, index, monkeypatch):
    monkeypatch.setattr("engd_np._linalg.form._LEAST_CHUNK_ROWS", 16)
    monkeypatch.setattr("engd_np._linalg.form.CHUNK_ASPECT", 1)
    view = list(objectives())[index]
    linear = form(view._objective, view._point(view.theta0), 1e-3)
    damping = 1e-3 * linear.units
    expected = -np.linalg.solve(view.gram(view.theta0) + np.diag(damping**2), view.gradient(view.theta0))
    assert_close(damped_direction(linear, damping), expected, 1e-7)


def test_many_parameters_take_the_row_space_and_many_samples_chunks(monkeypatch):
    wide = engd.least_squares(*own_models.network_regression(60, (3, 40, 40, 1)))
    assert (wide.route, wide.success) == ("row-space", True)
    assert wide.energy < 1e-20
    problem = own_models.network_regression(6000, (3, 8, 1))
    dense = engd.least_squares(*problem, max_iterations=5)
    monkeypatch.setattr(type(HOST), "batch_floats", 2**11)
    chunked = engd.least_squares(*problem, max_iterations=5)
    assert (dense.route, chunked.route) == ("dense", "chunked")
    assert_close(chunked.theta, dense.theta, 1e-11)


def test_a_size_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match="parameters"):
        engd.least_squares(lambda theta: anp.cumsum(theta), np.ones(10**6))


def test_poisson_on_a_users_network():
    case = own_models.poisson(own_models.network, own_models.layers((2, 64, 1)))
    solution = case.solve(engd.ENGD(), max_iterations=100, callback=lambda state: case.error(state) < 2.4e-7)
    assert (solution.status, solution.success) == ("stopped", True)


def test_a_users_network_resumes_exactly(tmp_path):
    problem = own_models.network_regression(100, (3, 8, 1))
    engd.least_squares(*problem, max_iterations=12).save(tmp_path / "half.npz")
    resumed = engd.least_squares(*problem, start=engd.load(tmp_path / "half.npz"), max_iterations=12)
    np.testing.assert_array_equal(resumed.theta, engd.least_squares(*problem, max_iterations=24).theta)


def test_many_parameters_in_their_own_units():
    wavelengths = np.linspace(400e-9, 700e-9, 600)

    def spectrum(p):
        return anp.exp(-(((wavelengths[:, None] - p["centres"]) / p["widths"]) ** 2)) @ p["heights"] + p["floor"]

    rng, centres = np.random.default_rng(1), np.linspace(420e-9, 680e-9, 10)
    truth = {
        "heights": rng.uniform(1e4, 1e5, 10),
        "centres": centres,
        "widths": rng.uniform(4e-9, 8e-9, 10),
        "floor": 300,
    }
    start = {"heights": np.full(10, 3e4), "centres": centres + 2e-9, "widths": np.full(10, 6e-9), "floor": 0}
    solution = engd.least_squares(lambda p: spectrum(p) - spectrum(truth), start)
    assert solution.iterations < 25
    for name, values in truth.items():
        assert solution.x[name] == pytest.approx(values, rel=1e-13, abs=0)
