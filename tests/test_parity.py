"""NumPy against CuPy: on the stand-in everywhere, and on the real one with `pytest -m gpu [--cupy-on-cpu]`.

The backends differ in the order of their sums and in the last bits of tanh. So a sum over N rows
may differ by about N·ε of its largest entry, and a solve by that times its condition number.
"""

import pickle
import subprocess
import sys
from types import ModuleType, SimpleNamespace

import autograd.numpy as anp
import numpy as np
import pytest
import scipy.special
import standin
import zoo
from autograd import grad
from autograd.numpy import array, where
from autograd.scipy.special import j0, logsumexp
from zoo import assert_close

import engd_np as engd
from benchmarks import designs, grids, iterations, own_models
from engd_np._autodiff import Jacobian
from engd_np._backend import HOST, get_backend
from engd_np._backend import device as on_cupy
from engd_np._core import damped_direction
from engd_np._linalg.choice import FORMS
from engd_np._linalg.square import Dense
from engd_np._networks import shallow
from engd_np._time.implicit import EvaluatedWindow
from engd_np.suite import problems

EPS = np.finfo(float).eps
TIMES = np.linspace(0, 2, 30)


def assert_views_agree(host, device, cupy):
    theta = host.theta0
    np.testing.assert_array_equal(cupy.asnumpy(device.theta0), theta)
    rounding = 10 * max(len(host.tangents(theta)), 100) * EPS
    assert device.energy(theta) == pytest.approx(host.energy(theta), rel=rounding)
    for name in ("gradient", "gram"):
        assert_close(cupy.asnumpy(getattr(device, name)(theta)), getattr(host, name)(theta), rounding)
    return rounding


@pytest.mark.parametrize("build", zoo.PROBLEMS)
def test_objectives_agree(build, cupy):
    host, device = (engd.objective(build(), seed=3, backend=name) for name in ("numpy", "cupy"))
    rounding = assert_views_agree(host, device, cupy)
    for ours, theirs in zip(host._objective.pieces, device._objective.pieces, strict=True):
        np.testing.assert_equal(ours.rule.points, theirs.rule.points)
    ours, theirs = host.tangents(host.theta0), cupy.asnumpy(device.tangents(host.theta0))
    if "energy" in build.__name__:  # the rows of a point are fixed only up to a rotation
        ours, theirs = ours.T @ ours, theirs.T @ theirs
    assert_close(theirs, ours, rounding)


def test_products_and_other_points_agree(cupy):
    found = []
    for backend in ("numpy", "cupy"):
        view = engd.objective(zoo.poisson(), backend=backend).resampled(3)
        theta, to_host = view.theta0, view._objective.backend.to_host
        found.append([to_host(own) for own in (view.jvp(theta, theta), view.vjp(theta, view.residual(theta)))])
    for host, device in zip(*found, strict=True):
        assert_close(device, host, 1e-12)


@pytest.mark.parametrize("form", zoo.NETWORK_FORMS)
@pytest.mark.parametrize("precise", [False, True])
@pytest.mark.parametrize("build", zoo.PROBLEMS)
def test_a_damped_step_agrees(build, precise, form, cupy):
    mu, steps = 1e-3, []
    for backend in ("numpy", "cupy"):
        objective = engd.objective(build(), backend=backend)._objective
        linear = form(objective, objective.evaluate(objective.theta0), 0.0 if precise else mu)
        steps.append(objective.backend.to_host(damped_direction(linear, mu * linear.scales)))
    assert_close(steps[1], steps[0], 1000 * EPS / mu**2)


@pytest.mark.parametrize("build", zoo.ON_CELLS)
def test_objectives_and_sparse_steps_agree_on_cells(build, cupy):
    views, mu, steps = [zoo.on_cells(build, backend) for backend in ("numpy", "cupy")], 1e-3, []
    for objective in (view._objective for view in views):
        linear = objective.linearise(objective.evaluate(objective.theta0))
        assert linear.name == "sparse"
        steps.append(objective.backend.to_host(damped_direction(linear, mu * linear.units)))
    assert_close(steps[1], steps[0], 1000 * EPS / mu**2)
    assert views[1].energy(views[1].theta0) == pytest.approx(views[0].energy(views[0].theta0), rel=1e-11)


@pytest.mark.parametrize(
    "method",
    [engd.ENGD(), engd.ENGD(damping=1e-3, step=0.5), engd.NGD(), engd.GD(), engd.Adam(), engd.BFGS()],
    ids=repr,
)
def test_first_iterates_agree(method, cupy):
    host, device = (engd.solve(zoo.poisson(), method, max_iterations=2, backend=name) for name in ("numpy", "cupy"))
    assert_close(device.theta, host.theta, 1000 * EPS / 1e-5**2 if isinstance(method, engd.NGD) else 1e-8)


@pytest.mark.parametrize(
    ("name", "bound"),
    [
        ("poisson-2d", 1e-9),
        ("ritz-1d", 5e-8),
        ("reaction-rate", 1e-8),
        ("eigenvalue", 1e-9),
        ("poisson-likelihood", 1e-12),
        ("rosenbrock", 1e-12),
        ("predator-prey", 1e-6),
        ("liouville", 1e-8),
        ("fokker-planck", 1e-8),
        ("outflow", 1e-7),
        ("thin-insert", 1e-9),
        ("density-6", 1e-5),
        ("poisson-nd", 1e-8),
    ],
)
def test_final_errors(name, bound, cupy):
    case = problems[name]
    solution = case.solve(engd.ENGD(), backend="cupy", tol=1e-10)
    assert solution.success
    assert type(solution.theta) is np.ndarray
    assert case.error(solution) < bound


@pytest.mark.parametrize("is_decaying", [False, True])
def test_composite_networks_agree(is_decaying, cupy):
    model, theta, points = zoo.composite(is_decaying)
    orders, found = [(0, 0, 0), (1, 0, 0), (0, 1, 1), (0, 0, 2), (2, 1, 0)], []
    for backend in (HOST, get_backend("cupy")):
        jet = model.at(points, orders, backend)(backend.asarray(theta))
        tangents = jet.tangents(dict(jet.values)).rows
        found.append([backend.to_host(array) for array in (*(jet.values[alpha] for alpha in orders), tangents)])
    for host, device in zip(*found, strict=True):
        assert_close(device, host, 1e-12)


def test_points_from_paths_and_their_growth_agree(cupy):
    space, time = engd.Gaussian(**{f"x{axis}": (0, 1) for axis in range(3)}), engd.Box(t=(0, 1))
    xs, (t,), u = space.coordinates, time.coordinates, engd.Field(space * time)
    truth = (xs[0] ** 2 + 2 * t) * xs[1]
    heat = engd.Residual(u.diff(t) - engd.laplacian(u, *xs), space * time)
    solution = engd.solve(engd.Problem(heat, engd.Residual(u - truth, space * time.face(t=0))), backend="cupy")
    assert solution.success
    assert abs(solution(u - truth, x0=1, x1=2, x2=0, t=1)) < 1e-10


def test_batches_agree(cupy):
    found = []
    for backend, xp in (("numpy", np), ("cupy", cupy)):

        def sampler(_, rng, xp=xp):
            times = rng.uniform(0, 2, 40)
            return xp.asarray(times), xp.asarray(3 * np.exp(-times) + rng.normal(0, 0.1, 40))

        def residual(theta, batch):
            return theta[0] * anp.exp(-theta[1] * batch[0]) - batch[1]

        options = {"sampler": sampler, "bounds": (0, [2.9, 5]), "max_iterations": 30, "backend": backend}
        found.append(engd.least_squares(residual, [1.0, 0.5], **options))
    assert_close(found[1].theta, found[0].theta, 1e-8)
    assert found[1].message == found[0].message


def test_a_deep_network_and_the_paper_rule_converge(cupy):
    """Rounding decides on which seeds the paper's rule stalls, which is on about one in six."""
    u = engd.Field(zoo.line, hidden=(5, 5))
    problem = engd.Problem(engd.Residual(u.diff(zoo.x) - u, zoo.line), engd.Residual(u.at(x=0) - 1))

    def error(method, seed):
        return abs(engd.solve(problem, method, seed=seed, max_iterations=60, backend="cupy")(u, x=1) / np.e - 1)

    assert error(engd.ENGD(), 0) < 1e-9
    assert any(error(engd.ENGD.paper(), seed) < 1e-9 for seed in range(4))


def test_fits_agree_and_resume(cupy, tmp_path):
    host = engd.solve(zoo.inverse())
    engd.solve(zoo.inverse(), backend="cupy", max_iterations=7, checkpoint=tmp_path / "fit.npz")
    device = engd.solve(zoo.inverse(), backend="cupy", start=engd.load(tmp_path / "fit.npz"))
    assert device("rate") == pytest.approx(host("rate"), rel=1e-6)
    assert device.std("rate") == pytest.approx(host.std("rate"), rel=1e-2)


def test_a_fit_on_cells_agrees(cupy):
    host, device = (engd.solve(zoo.inverse(None), backend=name) for name in ("numpy", "cupy"))
    assert device.route == "sparse"
    assert (device("rate"), device.std("rate")) == pytest.approx((host("rate"), host.std("rate")), rel=1e-6)


def test_derivatives_and_folds_agree(cupy):
    problem, u, load = designs.bratu(zoo.line)
    host, device = (engd.solve(problem, backend=name).derivative(u, load, x=0.5) for name in ("numpy", "cupy"))
    assert device == pytest.approx(host, rel=1e-10)
    host, device = (engd.follow(problem, load, 4, constants={load: 3}, backend=name) for name in ("numpy", "cupy"))
    assert device.success and device.folds[0](load) == pytest.approx(host.folds[0](load), rel=1e-11)


def test_a_given_solution_and_a_fitted_source_agree(cupy):
    u, f, xs = engd.Field(zoo.line), engd.Field(zoo.line), np.linspace(0, 1, 40)
    wall, readings = engd.Residual(u, zoo.line.boundary), np.sin(np.pi * xs) + 0.01 * np.cos(900 * xs**2)
    misfit = engd.Residual(u - readings, engd.Points(x=xs))
    fit = engd.Problem(engd.Residual(u.diff(zoo.x, zoo.x) + f, zoo.line), wall, misfit)
    host, device = (engd.solve(fit, backend=name) for name in ("numpy", "cupy"))
    assert_close(device(f, x=xs), host(f, x=xs), 1e-4)
    assert_close(device.std(f, x=xs), host.std(f, x=xs), 1e-2)
    again = engd.Problem(engd.Residual(u.diff(zoo.x, zoo.x) + device(f, x=zoo.x), zoo.line), wall)
    assert_close(engd.solve(again, backend="cupy")(u, x=xs), device(u, x=xs), 1e-6)


@pytest.mark.parametrize("is_in_contact", [False, True])
def test_energies_on_continuous_cells_agree(is_in_contact, cupy):
    """It has materials, a jump, hanging cells, a mean and a parameter; or a nonlinear material and a constraint."""
    plate = engd.Box(x=(-1, 1), y=(-1, 1))
    (x, y), u, level = plate.coordinates, engd.Field(plate), engd.Parameter(0)
    square = u.diff(x) ** 2 + u.diff(y) ** 2
    if is_in_contact:
        terms = [engd.Energy(square + square**2 + 9 * u, plate), engd.Residual(u, plate.boundary)]
        terms.append(engd.Constraint(u >= x / 9 - 0.3, plate))
    else:
        stiffness = np.where(engd.inside(engd.Ball(0.5, x=0.8, y=0.2)), 10, 1)
        stiffness *= np.where(x + np.sin(y) / 4 < -0.4, 2, 1)
        terms = [engd.Energy(stiffness * square - y * u, plate), engd.Residual(u - level, plate.face(y=-1))]
        terms.append(engd.Residual(engd.integral(u, plate) - 1))
    host, device = (engd.solve(engd.Problem(*terms), backend=name, max_iterations=2) for name in ("numpy", "cupy"))
    at = {"x": np.linspace(-0.9, 0.9, 7), "y": 0.3}
    np.testing.assert_allclose(device(u, **at), host(u, **at), atol=1e-7)
    assert np.isclose(device.error(), host.error(), rtol=1e-2)


@pytest.mark.parametrize("hidden", [None, (8,)])
def test_complex_modes_agree(hidden, cupy):
    u, level = engd.Field(zoo.line, dtype=complex, hidden=hidden), engd.Parameter(0j)
    equation = engd.Residual(u.diff(zoo.x, zoo.x) + (level - 3j * zoo.x) * u, zoo.line)
    problem = engd.Problem(equation, engd.Residual(u, zoo.line.boundary))
    ((host,), (device,)) = (engd.eigenmodes(problem, level, 1, near=9, backend=name) for name in ("numpy", "cupy"))
    assert device.success and device(level) == pytest.approx(host(level), rel=1e-12)
    assert_close(abs(device(u, x=TIMES / 2)), abs(host(u, x=TIMES / 2)), 1e-5 if hidden else 1e-11)


def evolutions():
    box = engd.Box(x=(0, 1), t=(0, 0.3))
    x, t = box.coordinates
    u, rate = engd.Field(box, name="u"), engd.Parameter(0.8, name="rate")
    start = box.face(t=0)
    conditions = [engd.Residual(u - np.sin(np.pi * x), start), engd.Residual(u, box.face(x=0) | box.face(x=1))]
    heat = u.diff(t) - u.diff(x, x)
    times = np.linspace(0.05, 0.3, 6)
    sensor = engd.Residual(u - np.exp(-(np.pi**2) * times), engd.Points(x=0.5 + 0 * times, t=times))
    plane = engd.Box(x=(0, 1), y=(0, 1), t=(0, 0.3))
    v, (_, y, _) = engd.Field(plane, name="u"), plane.coordinates
    in_plane = engd.Residual(v.diff(t) - engd.laplacian(v, x, y) + (1 + t) * v, plane)
    return {
        "in the plane": [in_plane, engd.Residual(v - np.exp(x - t**2 / 2), plane.boundary - plane.face(t=0.3))],
        "nonlinear": [engd.Residual(heat + (1 + t) * u * u.diff(x), box), *conditions],
        "with an integral": [engd.Residual(heat + engd.integral(u**2, engd.Box(x=(0, 1))) * u, box), *conditions],
        "wave": [engd.Residual(u.diff(t, t) - u.diff(x, x), box), engd.Residual(u.diff(t), start), *conditions],
        "fit": [engd.Residual(u.diff(t) - rate * u.diff(x, x), box), *conditions, sensor],
    }


@pytest.mark.parametrize("name", evolutions())
def test_windows_in_space_agree(name, cupy, monkeypatch):
    problem, made, factor = engd.Problem(*evolutions()[name]), set(), EvaluatedWindow.at

    def watched(space, *arguments):
        made.add(space.backend.name)
        return factor(space, *arguments)

    host = engd.solve(problem, tol=1e-7)
    monkeypatch.setattr(EvaluatedWindow, "at", watched)
    device = engd.solve(problem, tol=1e-7, backend="cupy")
    assert made == {"cupy"}
    assert device.success and device.route == host.route == "windows"
    place = {"x": TIMES / 2, "t": 0.3} | ({"y": 0.4} if name == "in the plane" else {})
    assert_close(device("u", **place), host("u", **place), 1e-7)


def test_a_free_field_and_a_guess(cupy):
    u, xs = engd.Field(zoo.line), np.linspace(0, 1, 240)
    noisy = np.sin(5 * xs) + 0.02 * np.random.default_rng(0).normal(size=len(xs))
    solution = engd.solve(engd.Problem(engd.Residual(u - noisy, engd.Points(x=xs))), start={u: zoo.x}, backend="cupy")
    assert np.std(solution(u, x=xs) - np.sin(5 * xs)) < 0.01


MODELS = {
    "indexing": lambda theta, t: theta[0] * anp.exp(-theta[1] * t) + theta[2:].sum(),
    "where": lambda theta, t: (
        anp.where(t < 1, theta[0], theta[1] * t) + anp.abs(theta[2] - t) ** 3 + (1 + t) ** theta[3]
    ),
    "joins": lambda theta, t: anp.concatenate(
        [anp.array([theta[0], 2.0]) * theta[1], anp.stack([t, t * t], axis=1) @ theta[2:]]
    ),
    "orders": lambda theta, t: (
        anp.ravel(anp.reshape((theta[:, None] * t) ** 2, (6, 20), "F"), "F") * anp.ravel(t * anp.exp(theta)[:, None])
    ),
    "extremes": lambda theta, t: anp.max(theta[:, None] * anp.cos(t + theta[:, None]), axis=0) - anp.min(theta**2),
    "moments": lambda theta, t: (
        anp.std(anp.sin(theta[:, None] * (1 + t)), axis=0, ddof=1)
        + anp.var(theta) * t
        + anp.prod(theta[:, None] + t, 0) / 9
    ),
    "imported early": lambda theta, t: (
        where(t < 1, array([theta[0] * t, theta[1] + t]), array([[theta[2]], [2.0]])).T @ theta[2:]
    ),
    "hstack with a number": lambda theta, t: anp.hstack([theta[0] * t, 1.0, theta[1:] ** 2]),
    "logsumexp": lambda theta, t: (
        logsumexp(theta[:, None] * t, axis=0) + logsumexp(theta) - logsumexp(t * theta[0], keepdims=True)
    ),
    "einsum": lambda theta, t: (
        anp.einsum("i,in,j->n", theta, anp.cos(theta[:, None] * t), theta) / 9
        + anp.einsum(theta[0] * t, [...], t, [...], [...])
    ),
    "repeated indices": lambda theta, t: theta[np.arange(30) % 3] * t + theta[[3, 3, -1]].sum() ** 2,
    "bessel": lambda theta, t: j0(theta[0] + t * theta[1]) * theta[2:].sum(),
    "scalar condition": lambda theta, t: anp.where(True, theta[0] * t, theta[1]) + anp.sum(theta**2),
    "reshapes": lambda theta, t: anp.mean(anp.dot(theta.reshape(2, 2), anp.stack([t, anp.tanh(theta[0] * t)])), axis=0),
}


@pytest.mark.parametrize("name", MODELS)
def test_functionals_agree(name, cupy):
    def view(backend, times):
        def functional(rho):
            return anp.mean(anp.cosh(rho - 1)) + anp.sum(rho[:3] ** 2) ** 2 + anp.dot(rho, rho)

        return engd.objective(
            functional, lambda theta: MODELS[name](theta, times), [1.0, 0.5, 0.2, 0.3], backend=backend
        )

    host, device = view("numpy", TIMES), view("cupy", cupy.asarray(TIMES))
    rounding = assert_views_agree(host, device, cupy)
    assert_close(cupy.asnumpy(device.tangents(host.theta0)), host.tangents(host.theta0), rounding)
    assert_close(cupy.asnumpy(device.gradient(host.theta0)), zoo.central_difference(host.energy, host.theta0), 1e-8)


def classifier(parameters, inputs):
    (first, bias), (last, _) = parameters
    return anp.tanh(inputs @ first + bias) @ (last / anp.sqrt(anp.sum(last**2)))


def test_row_by_row_models_agree(cupy, monkeypatch):
    by_passes = Jacobian._by_passes
    monkeypatch.setattr(
        Jacobian, "_by_passes", lambda self: by_passes(self) if self._count == 1 else pytest.fail("slow")
    )
    inputs, start = np.random.default_rng(0).normal(size=(40, 3)), own_models.layers((3, 6, 4))

    def functional(rho):
        scores = rho[:160].reshape(40, 4)
        return anp.mean(anp.log(anp.sum(anp.exp(scores), axis=1)) - scores[:, 0]) + anp.sum(rho[160:] ** 2)

    def view(backend, inputs):
        def model(parameters):
            return anp.concatenate([classifier(parameters, inputs).ravel(), parameters[0][1] - 1])

        return engd.objective(functional, model, start, backend=backend)

    host, device = view("numpy", inputs), view("cupy", cupy.asarray(inputs))
    rounding = assert_views_agree(host, device, cupy)
    assert_close(cupy.asnumpy(device.tangents(host.theta0)), host.tangents(host.theta0), rounding)


def test_bounds_jac_and_the_true_curvature(cupy):
    times = cupy.asarray(TIMES)

    def residual(theta):
        return theta[0] * anp.exp(-theta[1] * times) - 2 * cupy.exp(-1.3 * times)

    expected = [2 * np.exp(-2.3 * TIMES).sum() / np.exp(-2 * TIMES).sum(), 1]
    for jac in (None, "3-point"):
        found = engd.least_squares(residual, [1, 0.5], bounds=(0, cupy.asarray([9.0, 1])), jac=jac, backend="cupy")
        assert_close(found.x, expected, 1e-9)
    for size in (2, 40):
        wells = engd.least_squares(lambda theta: theta**2 - 1, np.zeros(size), backend="cupy")
        assert_close(abs(wells.x), np.ones(size), 1e-9)


def test_minimize_least_squares_and_flow(cupy):
    times = cupy.asarray(TIMES)
    data = 2 * cupy.exp(-1.3 * times)

    def model(theta):
        return theta[0] * anp.exp(-theta[1] * times)

    def likelihood(rho):
        return anp.mean(rho - data * anp.log(rho))

    fit = engd.least_squares(lambda theta: model(theta) - data, [1, 1], backend="cupy")
    assert fit.std(0) < 1e-12
    for found in (fit.x, engd.minimize(likelihood, model, cupy.asarray([1.0, 1.0]), backend="cupy").x):
        assert_close(found, [2, 1.3], 1e-12)
    assert_close(engd.flow(engd.objective(likelihood, model, [1.5, 1], backend="cupy"), [20.0])[0], [2, 1.3], 1e-7)


def test_the_device_leaves_autograd_right_on_numpy(cupy):
    get_backend("cupy")
    theta, weights = np.arange(1.0, 7), np.arange(6.0)
    for function in (
        lambda v: anp.ravel(v.reshape(2, 3), "F") @ weights,
        lambda v: anp.reshape(v, (2, 3), "F")[0] @ weights[:3],
        lambda v: anp.sum(anp.reshape(v, shape=(2, 3)) ** 2, 1, None)[0],
    ):
        assert_close(grad(function)(theta), zoo.central_difference(function, theta), 1e-9)


def test_a_host_array_in_a_users_function_is_explained(cupy):
    with pytest.raises(TypeError, match="must be CuPy arrays"):
        engd.least_squares(lambda theta: theta[0] * TIMES, [1.0], backend="cupy")


@pytest.mark.parametrize("cupy", [pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True)
def test_cupys_other_words_for_a_host_array_are_explained(cupy):
    for mix in (lambda: cupy.copyto(cupy.zeros(30), TIMES), lambda: cupy.linalg.cholesky(np.eye(2))):
        with pytest.raises(TypeError, match="must be CuPy arrays"):
            engd.least_squares(lambda theta, mix=mix: mix(), [1.0], backend="cupy")


def test_autograds_functions_can_still_be_pickled(cupy):
    get_backend("cupy")
    assert pickle.loads(pickle.dumps([anp.array, anp.where])) == [array, where]


def test_bessel_functions_of_an_unknown(cupy):
    u = engd.Field(zoo.line, hidden=(4,))
    bent = scipy.special.j0(u).diff(zoo.x, zoo.x) + scipy.special.j1(u)
    problem = engd.Problem(engd.Residual(bent, zoo.line, points=20))
    assert_views_agree(*(engd.objective(problem, backend=name) for name in ("numpy", "cupy")), cupy)


def test_a_function_that_closes_over_device_arrays_is_loaded(cupy, tmp_path):
    def problem():
        u = engd.Field.from_function(zoo.line, lambda c, at: anp.sin(at[:, None] * waves) @ c, [1.0, 1.0], name="u")
        return engd.Problem(engd.Residual(u - 3 * np.sin(2 * TIMES / 2), engd.Points(x=TIMES / 2)))

    waves = cupy.asarray([1.0, 2.0])
    engd.solve(problem(), backend="cupy").save(tmp_path / "run.npz")
    loaded = engd.load(tmp_path / "run.npz", problem())
    assert loaded("u", x=0.3) == pytest.approx(3 * np.sin(0.6), rel=1e-12)
    assert loaded.std("u", x=0.3) < 1e-12


@pytest.mark.parametrize("size", [5, 8, 21])
def test_triangles_merge_panel_by_panel(size, cupy, monkeypatch):
    monkeypatch.setattr(on_cupy, "_PANEL", 8)
    backend, (upper, other) = get_backend("cupy"), np.triu(np.random.default_rng(0).normal(size=(2, size, size)))
    other[:, 0] = 0  # which needs no reflection
    for lower in (other, 1e-9 * np.eye(size)):
        merged = backend.merge(backend.asarray(upper), backend.asarray(lower))
        assert merged.flags.f_contiguous
        found = backend.to_host(merged)
        assert not np.tril(found, -1).any()
        assert_close(found.T @ found, upper.T @ upper + lower.T @ lower, 1e-14)


def test_stacks_are_diagonalised_a_few_matrices_at_a_time(cupy, monkeypatch):
    monkeypatch.setattr(on_cupy, "_MATRICES_AT_ONCE", 3)
    backend, roots = get_backend("cupy"), np.random.default_rng(0).normal(size=(7, 4, 4))
    stack = roots @ roots.transpose(0, 2, 1)
    values, vectors = map(backend.to_host, backend.eigh_of_each(backend.asarray(stack)))
    assert_close(vectors * values[:, None] @ vectors.transpose(0, 2, 1), stack, 1e-13)


def test_sums_into_repeated_places_agree(cupy):
    rng = np.random.default_rng(0)
    rows, columns = rng.integers(0, 4, 50), rng.integers(0, 3, 6)
    for index, shape in ((rows, (50, 3)), ((rows[:, None], columns), (50, 6)), (rows[:0], (0, 3))):
        found, values = [], rng.normal(size=shape)
        for backend in (HOST, get_backend("cupy")):
            backend.add_at(total := backend.xp.ones((5, 3)), index, backend.asarray(values))
            found.append(backend.to_host(total))
        assert_close(*found, 1e-14)


WRONG_CALLS = {
    "a host operand": ("matmul", lambda self, matrix, other: matrix @ self.to_host(other)),
    "syrk of strided rows": (
        "gram",
        lambda self, vectors, onto=None, single=False: self._blas.syrk("N", self.xp.repeat(vectors, 2, axis=1)[:, ::2]),
    ),
    "cholesky of the other triangle": (
        "cholesky",
        lambda self, gram, diagonal: self.xp.linalg.cholesky(gram + self.xp.diag(diagonal)).T,
    ),
}


@pytest.mark.parametrize("name", WRONG_CALLS)
def test_a_wrong_device_call_fails_the_parity_tests(name, cupy, monkeypatch):
    monkeypatch.setattr(on_cupy.Device, *WRONG_CALLS[name])
    with pytest.raises((AssertionError, TypeError, RuntimeError)):
        test_a_damped_step_agrees(zoo.poisson, False, Dense, cupy)


def test_a_users_own_error_keeps_its_kind(cupy):
    def residual(theta):
        raise ValueError("no data for this day")

    with pytest.raises(ValueError, match=r"^no data for this day$"):
        engd.least_squares(residual, [1.0], backend="cupy")


def test_the_form_follows_the_free_memory_and_the_pools_limit(stand_in, monkeypatch):
    objective = engd.objective(zoo.poisson((2,), points=100), backend="cupy")._objective
    large = SimpleNamespace(**vars(objective) | {"rows": 100_000, "layout": SimpleNamespace(size=4001)})
    large.floats_per_row, large.batch_rows = 4000, 2**30 // (8 * 4000)
    for free, expected in ((70 * 2**30, "dense"), (7.5 * 2**30, "chunked")):
        monkeypatch.setattr(stand_in.cuda.runtime, "memGetInfo", lambda free=free: (free, 80 * 2**30))
        form = next(form for form in FORMS if form.suits(large, False))
        assert form.name == expected
        assert objective.backend.has_room(form.floats(large))
    monkeypatch.setattr(standin.pool, "get_limit", lambda: 2**30)
    monkeypatch.setattr(standin.pool, "used_bytes", lambda: 2**28)
    assert objective.backend.free_memory() == 3 * 2**28


def test_the_stand_in_is_as_strict_as_cupy(stand_in):
    get_backend("cupy")
    values = stand_in.zeros(2)
    first = values[0]
    values[0] = 1.0
    assert float(first) == 1
    with pytest.raises(TypeError, match="Unsupported type"):
        grad(lambda v: stand_in.exp(v).sum())(values)
    with pytest.raises(AttributeError, match="astype"):
        stand_in.where(True, values, values)


def test_the_gpu_script_times_an_iteration(cupy):
    found = iterations.measure(8, 200, "cupy")
    assert all(seconds > 0 for name in ("Cholesky", "QR") for seconds in found[name].values())


@pytest.mark.gpu
def test_cupy_on_the_cpu_runs_real_kernels_and_counts_transfers(request):
    if not request.config.getoption("--cupy-on-cpu"):
        pytest.skip("only cupy_on_cpu counts")
    from cupy_on_cpu.runtime import Counts, counts

    marks = []
    engd.solve(zoo.poisson(), max_iterations=9, backend="cupy", callback=lambda _: marks.append(counts()))
    most = Counts(*np.diff(marks, axis=0).max(axis=0))
    assert most.launches > 100
    assert 0 < most.uploads + most.downloads <= 16


@pytest.mark.gpu
def test_a_step_on_cells_has_few_more_launches_for_many_more_cells(request):
    if not request.config.getoption("--cupy-on-cpu"):
        pytest.skip("only cupy_on_cpu counts")
    from cupy_on_cpu.runtime import Counts, counts

    few, many = (Counts(*grids.counts_of_a_step(counts, side, degree=5)) for side in (3, 12))
    assert many.launches < 3 * few.launches
    assert few.uploads == many.uploads == 0


@pytest.mark.parametrize(
    ("count", "size", "rows"), [(5, 150, 9), (3, 7, 70), (1, 300, 250), (2, 1024, 3), (2, 1025, 3)]
)
def test_stacks_are_factored_and_solved_like_single_matrices(count, size, rows, cupy):
    rng, device = np.random.default_rng(0), get_backend("cupy")
    lowers = np.tril(rng.normal(size=(count, size, size))) / size + np.eye(size)
    vectors, right = rng.normal(size=(count, size, rows)), rng.normal(size=(count, size, 3))
    vectors[:, 0] = 0.0  # as in a padded column
    gram = lowers @ lowers.transpose(0, 2, 1) + vectors @ vectors.transpose(0, 2, 1)
    for backend in (HOST, device):
        factors = backend.asarray(lowers.copy())
        backend.absorb_each(factors, backend.asarray(vectors))
        halfway = backend.solve_each(factors, backend.asarray(right.copy()), transposed=True)
        assert_close(backend.to_host(backend.solve_each(factors, halfway)), np.linalg.solve(gram, right), 1e-11)


def test_a_column_whose_squares_underflow_leaves_the_others_whole(cupy):
    device, vectors = get_backend("cupy"), np.random.default_rng(0).normal(size=(2, 4, 6))
    vectors[:, 1] *= 1e-161
    lowers = device.xp.zeros((2, 4, 4))
    device.absorb_each(lowers, device.asarray(vectors))
    found = device.to_host(lowers)
    assert_close(found @ found.mT, vectors @ vectors.mT, 1e-14)


def test_a_function_that_cupy_lacks_is_named(stand_in):
    u = engd.Field(zoo.line)
    with pytest.raises(TypeError, match="dawsn of an unknown can't run"):
        get_backend("cupy").ufunc(scipy.special.dawsn)
    assert engd.solve(engd.Problem(engd.Residual(np.exp2(u) - 2, zoo.line)), backend="cupy")(u, x=0.5) == pytest.approx(
        1
    )


def transfers_in_iterations(problem, method):
    marks = []
    engd.solve(
        problem,
        method,
        max_iterations=9,
        backend="cupy",
        callback=lambda _: marks.append(tuple(vars(standin.transfers).values())),
    )
    return np.diff(marks, axis=0).max(axis=0)


@pytest.mark.parametrize("method", [engd.ENGD(), engd.GD()], ids=repr)
@pytest.mark.parametrize(("hidden", "points"), [((6,), 60), ((60,), 2000), ((8, 8), 2000)])
def test_an_iteration_moves_only_a_few_scalars(method, hidden, points, stand_in):
    count, floats = transfers_in_iterations(zoo.poisson(hidden, points=points), method)
    assert 0 < count <= 16
    assert floats <= 64


def test_a_stray_numpy_operand_fails_on_the_stand_in(stand_in, monkeypatch):
    right = shallow._monomials
    monkeypatch.setattr(
        shallow, "_monomials", lambda weights, *rest: right(weights, *rest) * np.ones((len(weights), 1))
    )
    assert engd.solve(zoo.poisson(), max_iterations=1).iterations == 1
    with pytest.raises(TypeError, match="Unsupported type"):
        engd.solve(zoo.poisson(), max_iterations=1, backend="cupy")


def test_there_is_no_silent_fallback(monkeypatch):
    def no_driver(*_):
        raise RuntimeError("cudaErrorInsufficientDriver")

    driverless = ModuleType("cupy")
    driverless.cuda = SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=no_driver))
    no_solver = ModuleType("cupy")
    vars(no_solver).update(vars(standin.cupy), linalg=SimpleNamespace(cholesky=no_driver))
    for modules, message in (
        ({"cupy": None}, r"needs CuPy.*cuda12"),
        ({"cupy": driverless}, r"no usable GPU \(cudaErrorInsufficientDriver\); install an NVIDIA driver"),
        (standin.MODULES | {"cupyx.scipy.linalg": None}, "needs the CUDA libraries"),
        (standin.MODULES | {"cupy": no_solver}, "can't run a kernel or a factorisation"),
    ):
        for name, module in modules.items():
            monkeypatch.setitem(sys.modules, name, module)
        with pytest.raises(RuntimeError, match=message):
            engd.solve(zoo.poisson(), backend="cupy")


def test_importing_the_package_imports_nothing_heavy():
    heavy = {"cupy", "matplotlib", "mpi4py", "scipy.stats", "scipy.optimize", "shapely", "jax", "torch"}
    code = f"import sys, engd_np; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
