"""The error estimate against true errors, and the verdict on problems that are chosen to trip it."""

import pickle
import re

import autograd.numpy as anp
import numpy as np
import pytest
from zoo import line, x, y

import engd_np as engd
from benchmarks import spoiling
from benchmarks.families.stopping import stopped
from engd_np import Box, Energy, Field, Parameter, Points, Problem, Residual, integral, laplacian
from engd_np.suite import problems

pi, XS = np.pi, np.linspace(0, 1, 41)
square = Box(x=(0, 1), y=(0, 1))
MODELS = pytest.mark.parametrize("hidden", [None, (10,)], ids=["cells", "network"])


def assert_near(estimate, true, factor=1.5):
    assert 1 / factor < np.linalg.norm(estimate) / np.linalg.norm(true) < factor


@pytest.mark.slow
def test_the_calibration_on_quick_problems():
    names = ["ritz-1d", "liouville", "predator-prey", "beam", "fokker-planck", "eigenvalue", "thin-insert", "growth"]
    names += ["polynomial-ritz", "advection", "fold at 0.999", "resonance at 0.001", "resonance at 0"]
    spoilers = list(spoiling.SPOILERS)
    runs = [spoiling.run(name, own, seed) for seed, name in enumerate(names) for own in spoilers[seed % 3 :: 3]]
    ratios = spoiling.ratios(runs)
    assert [own for own in runs if own.is_misjudged] == []
    assert min(sum(own.success for own in runs), sum(not own.success for own in runs)) > 8
    assert len(ratios) > 20
    assert np.mean((ratios > 1 / 3) & (ratios < 3)) > 0.8
    assert not (ratios < 0.1).any()


def wavy(**model):
    u, truth = Field(line, name="u", **model), np.exp(x) * np.sin(30 * x if not model else 5 * x)
    return u, truth, Problem(Residual((u - truth).diff(x, x), line), Residual(u - truth, line.boundary))


@pytest.mark.parametrize(("model", "options"), [({}, {"tol": 1e-2}), ({"hidden": (6,)}, {"max_iterations": 40})])
def test_any_expression_has_its_error(model, options):
    u, truth, problem = wavy(**model)
    solution = engd.solve(problem, **options)
    assert 1e-11 < solution.error() < 1e-2
    for of in (lambda e: e, lambda e: e.diff(x), np.exp, lambda e: integral(x * e**2, line)):
        assert_near(solution.error(of(u), x=XS), solution(of(u) - of(truth), x=XS))
    assert solution.error(u, x=XS[:, None] * [1, 0.5]).shape == (41, 2)
    assert solution.error("u", Points(x=0.3)) == solution.error(u, x=0.3)
    assert type(solution.error(u, x=0.3)) is float
    with pytest.raises(TypeError, match="needs an expression"):
        solution.error(x=0.5)


def test_printing_files_and_pickles_keep_it(tmp_path):
    _, _, problem = wavy()
    solution = engd.solve(problem, tol=1e-8, checkpoint=tmp_path / "checkpoint.npz")
    solution.save(tmp_path / "saved.npz")
    assert f"estimated relative L2 error {solution.error():.1e}" in str(solution)
    for copy in (*map(engd.load, tmp_path.iterdir()), pickle.loads(pickle.dumps(solution))):
        assert copy.error() == solution.error() > 0
        np.testing.assert_array_equal(copy.error("u", x=XS), solution.error("u", x=XS))


@pytest.mark.parametrize(("name", "tol"), [("bloch", 1e-3), ("advection", 1e-4), ("cooling-slab", 1e-4)])
def test_windows_have_their_error(name, tol):
    case = problems[name]
    solution = engd.solve(case.problem, tol=tol)
    assert case.error(solution) > 1e-11
    assert_near(solution.error(), case.error(solution), 3)


@pytest.mark.parametrize("shift", [0, 293])
def test_earlier_errors_grow(shift):
    """y = sin t is unstable, so rounding at the start is all that is left at the end."""
    span = Box(t=(0, 45))
    (t,), u = span.coordinates, Field(span)
    equation = (u - np.sin(t)).diff(t) - (u - shift - np.sin(t))
    solution = engd.solve(Problem(Residual(equation, span), Residual(u.at(t=0) - shift)))
    assert not solution.success
    assert "amplifies" in solution.message
    assert solution.error(u, t=2) < 1e-11
    assert_near(solution.error(u, t=40), solution(u - shift - np.sin(t), t=40), 30)


def test_a_fit_in_time_has_its_error():
    span, times = Box(t=(0, 40)), np.linspace(0, 40, 90)
    (t,), u, k = span.coordinates, Field(span), Parameter(0.99)
    start = Residual(u.at(t=0) - 1), Residual(u.diff(t).at(t=0))
    problem = Problem(Residual(u.diff(t, t) + k * u, span), *start, Residual(u - np.cos(times), Points(t=times)))
    solution = engd.solve(problem, max_iterations=1)
    assert_near(solution.error(k), solution(k) - 1)
    assert_near(solution.error(u, t=times), solution(u, t=times) - np.cos(times))


@pytest.mark.parametrize("kelvin", [0, 293])
def test_a_wrong_network_fails_in_any_unit(kelvin):
    u = Field(line, hidden=(4,), name="T")
    swing = Residual(u.diff(x, x) + 900 * (u - kelvin), line)
    problem = Problem(Residual(u.at(x=0) - kelvin - 1), Residual(u.diff(x).at(x=0)), swing=swing)
    solution = engd.solve(problem, max_iterations=60)
    assert not solution.success
    assert all(words in solution.message for words in ("'T'", "'swing'", "near x = "))
    assert_near(solution.error(u, x=XS), solution(u - kelvin - np.cos(30 * x), x=XS))


@pytest.mark.parametrize("kelvin", [0, 1e5])
@pytest.mark.parametrize("iterations", [1, 25])
def test_many_dimensions_have_their_error_in_any_unit(kelvin, iterations):
    cube = Box(**dict.fromkeys("abcde", (0, 1)))
    u, truth = Field(cube, hidden=(8,)), kelvin + np.tanh(sum(cube.coordinates) / 3)
    inside = Residual(laplacian(u - truth, *cube.coordinates) - (u - truth), cube)
    solution = engd.solve(Problem(inside, Residual(u - truth, cube.boundary)), max_iterations=iterations)
    assert solution.success == (iterations > 1)
    points = Points(**dict(zip("abcde", np.random.default_rng(0).random((5, 4000)), strict=True)))
    true = np.linalg.norm(solution(u - truth, points)) / np.linalg.norm(solution(truth, points))
    assert 1 / 1.5 < solution.error() / true < 1.5


@MODELS
def test_a_small_residual_is_no_small_error(hidden):
    u = Field(line, hidden=hidden)
    source = Residual(u.diff(x, x) + np.where(x < 0.5, 1, -0.999), line)
    problem = Problem(source, Residual(u.diff(x).at(x=0)), Residual((u.diff(x) + 1e-4 * u).at(x=1)))
    solution = engd.solve(problem, max_iterations=100)
    assert solution.success == (not hidden)
    assert solution.error(u, x=1) == pytest.approx(abs(solution(u, x=1) - 5), rel=1e-3, abs=1e-10)


def test_a_beam_that_ignores_its_load_is_no_success():
    beam = Box(x=(0, 100), y=(-0.5, 0.5))
    u, v, root, tip = Field(beam), Field(beam), beam.face(x=0), beam.face(x=100)
    along, across = (1e3 / 0.91 * (a + 0.3 * b) for a, b in [(u.diff(x), v.diff(y)), (v.diff(y), u.diff(x))])
    shear, sides = 1e3 / 2.6 * (u.diff(y) + v.diff(x)), beam.boundary - root - tip
    pairs = [(along.diff(x) + shear.diff(y), beam), (shear.diff(x) + across.diff(y) - 1e-3, beam)]
    pairs += [(u, root), (v, root), (across, sides), (shear, sides), (along, tip), (shear, tip)]
    solution = engd.solve(Problem(*(Residual(*pair) for pair in pairs)), tol=1e-4)
    assert solution.status == "converged"
    assert abs(solution(v, x=100, y=0)) < 15  # of 150
    assert not solution.success


def test_a_wall_whose_temperature_steps_is_a_success():
    u, lid = Field(square), square.face(y=1)
    walls = Residual(u - 1, lid), Residual(u, square.boundary - lid)
    solution = engd.solve(Problem(Residual(laplacian(u, x, y), square), *walls), tol=1e-3)
    assert solution.success
    assert abs(solution(u, x=0.5, y=0.5) - 0.25) < 10 * solution.error(u, x=0.5, y=0.5) < 1e-3


def fold(u):
    return Residual(u.diff(x, x) + 3.52 * np.exp(u), line), Residual(u, line.boundary)


def resonance(u):
    return Residual(u.diff(x, x) + pi**2 * u - 1, line), Residual(u, line.boundary)


def unbalanced(u):
    return Residual(u.diff(x, x) - np.cos(pi * x) - 1e-3, line), Residual(u.diff(x), line.boundary)


def unsupported(u):
    return [Energy(u.diff(x) ** 2 / 2 - u, line)]


def buckled(u):
    return Energy(u.diff(x) ** 2 / 2 - 10 * u**2 - u, line), Residual(u, line.boundary)


def loose_end(u):
    return Residual(u.diff(x, x) - 1, line), Residual(u.at(x=0))


ILL_POSED = {fold: "no solution", resonance: "no solution", unbalanced: "no solution", loose_end: "not unique"}
ILL_POSED |= {unsupported: "no minimum", buckled: "no minimum"}


@MODELS
@pytest.mark.parametrize("terms", ILL_POSED)
def test_ill_posed_problems_are_named(terms, hidden):
    solution = engd.solve(Problem(*terms(Field(line, hidden=hidden))), max_iterations=hidden and 120)
    assert not solution.success
    assert ILL_POSED[terms] in solution.message
    assert "larger budget" not in solution.message
    assert np.isnan(solution.error())


@MODELS
def test_a_resonance_is_named_beside_singular_corners(hidden):
    u = Field(square, hidden=hidden)
    drum = Residual(laplacian(u, x, y) + 2 * pi**2 * u - 1, square), Residual(u, square.boundary)
    solution = engd.solve(Problem(*drum), tol=1e-3, max_iterations=40)
    assert not solution.success
    assert all(words in solution.message for words in ("no solution", "move off the resonance"))


def test_a_missing_condition_in_time_is_named():
    box = Box(x=(0, 1), t=(0, 0.01))
    (_, t), u = box.coordinates, Field(box)
    heat = Residual(u.diff(t) - u.diff(x, x), box), Residual(u - np.sin(pi * x), box.face(t=0))
    solution = engd.solve(Problem(*heat, Residual(u, box.face(x=0))), tol=1e-4)
    assert not solution.success
    assert "not unique" in solution.message


def test_a_free_pressure_and_a_vanishing_velocity_are_a_success():
    u, v, p = (Field(square, name=name) for name in "uvp")
    flow = laplacian(u, x, y) - p.diff(x), laplacian(v, x, y) - p.diff(y), u.diff(x) + v.diff(y)
    walls = Residual(u - y * (1 - y), square.boundary), Residual(v, square.boundary)
    solution = engd.solve(Problem(*(Residual(e, square) for e in flow), *walls))
    assert solution.success
    assert "a constant in 'p'" in solution.message
    assert solution.error() < 1e-13


@MODELS
def test_a_zero_solution_says_so(hidden):
    u = Field(line, hidden=hidden)
    solution = engd.solve(Problem(Residual(u.diff(x, x) + u, line), Residual(u, line.boundary)))
    assert solution.success
    assert "Every field is zero" in solution.message


@pytest.mark.parametrize(("count", "success"), [(1, False), (7, True)])
def test_a_function_with_its_conditions_built_in_has_its_error(count, success):
    u = Field.from_function(
        line, lambda c, at: at * (1 - at) * anp.dot(at[:, None] ** np.arange(count), c), np.ones(count)
    )
    solution = engd.solve(Problem(Energy(u.diff(x) ** 2 / 2 - pi**2 * np.sin(pi * x) * u, line)))
    assert solution.success == success
    assert_near(solution.error(u, x=XS), solution(u - np.sin(pi * x), x=XS), 1.01)


def test_the_remedy_for_a_small_network_works():
    solution = engd.solve(wavy(hidden=(2,))[2])
    assert not solution.success
    assert "Leave out hidden=" in solution.message
    assert engd.solve(wavy()[2]).success


@pytest.mark.parametrize(("hidden", "noise", "success"), [(1, 0, False), (1, 0.1, False), (6, 0.1, True)])
def test_a_network_that_is_too_small_for_its_data_fails(hidden, noise, success):
    xs, u = np.random.default_rng(0).random(300), Field(line, hidden=(hidden,))
    data = 293 + np.sin(7 * xs) + np.random.default_rng(1).normal(0, noise, len(xs))
    solution = engd.solve(Problem(Residual(u - data, Points(x=xs))), max_iterations=200)
    assert solution.success == success == (np.std(solution(u - np.sin(7 * x), x=xs)) < 0.05)
    assert ("too smoothly for noise" in solution.message) != success


@pytest.mark.slow
def test_a_wild_network_is_not_taken_for_a_fold():
    found = spoiling.run("steep-source", "4 neurons", 26)
    assert "no solution" not in found.message
    assert found.estimate == pytest.approx(found.error, rel=0.2)


def test_a_run_that_is_far_off_still_has_its_error():
    case = problems["outflow"]
    solution, ((u, truth), *_) = engd.solve(case.problem, max_iterations=2), case.truth.items()
    assert not solution.success
    assert_near(solution.error(u, x=XS), solution(u - truth, x=XS), 1.01)


@pytest.mark.slow
def test_a_loose_tol_is_not_taken_for_a_fold():
    solution = engd.solve(problems["cavity-100"].problem, tol=0.1)
    assert not solution.success
    assert "seem to have no solution" not in solution.message


@pytest.mark.parametrize("tol", [1e-5, 1e-8])
def test_windows_in_a_plane_have_a_bound_and_then_their_error(tol):
    box = square * Box(t=(0, 0.05))
    (*_, t), u = box.coordinates, Field(box)
    truth = np.exp(-5 * pi**2 * t) * np.sin(pi * x) * np.sin(2 * pi * y)
    start, wall = Residual(u - truth, square * Box(t=(0, 0.05)).face(t=0)), square.boundary * Box(t=(0, 0.05))
    solution = engd.solve(Problem(Residual(u.diff(t) - laplacian(u, x, y), box), start, Residual(u, wall)), tol=tol)
    places = dict(zip("xyt", np.random.default_rng(0).random((3, 500)) * [[1], [1], [0.05]], strict=True))
    assert solution.success
    assert_near(solution.error(u, **places), solution(u - truth, **places), 3)
    assert solution.error() < float(re.search(r"under (\S+)", solution.message)[1])


def test_a_maximum_is_left():
    assert abs(
        engd.minimize(lambda rho: anp.sum((rho**2 - 1) ** 2), lambda theta: theta, np.zeros(3)).x
    ) == pytest.approx(1)


@pytest.mark.parametrize("jump", [lambda u: u >= 0, lambda u: (u > x) - 1, np.sign])
def test_an_inequality_is_no_residual(jump):
    with pytest.raises(ValueError, match=r"Constraint\(u >= 0, domain\)"):
        Problem(Residual(jump(Field(line)), line))


@pytest.mark.filterwarnings("error")
def test_places_outside_the_domain_warn():
    disk = engd.Ball(1, x=0, y=0)
    u, turns = Field(disk, hidden=(3,)), np.linspace(0, 7, 50)
    equation = Residual(u - x, disk)
    solution = engd.solve(Problem(equation), max_iterations=1)
    solution(u, x=np.cos(turns).round(6), y=np.sin(turns).round(6))
    solution.plot(u)
    for place in ({"x": 5, "y": 0}, {"x": 0.9, "y": 0.9}):
        with pytest.warns(UserWarning, match="outside its domain"):
            assert np.isfinite(solution(u, **place))
    with pytest.warns(UserWarning, match="'sensors' takes field outside its domain.* at 1 of 2 points"):
        engd.solve(Problem(equation, sensors=Residual(u, Points(x=[0, 30], y=0))), max_iterations=0)


@pytest.mark.parametrize("kind", ["cells", "network", "windows", "function"])
def test_any_expression_has_its_standard_error(kind, tmp_path):
    """Against the covariance of the closed form a·exp(−kx)."""
    data, k = 2 * np.exp(-1.3 * XS) + 0.05 * np.random.default_rng(0).normal(size=len(XS)), Parameter(1)
    if kind == "function":
        u = Field.from_function(line, lambda c, at: c[0] * anp.exp(-c[1] * at), [1.0, 1.0])
        terms = []
    else:
        u = Field(line, hidden=(8,) if kind == "network" else None)
        terms = [Residual(u.diff(x) + k * u, line), *[Residual(u.at(x=0) - Parameter(1))] * (kind == "windows")]
    problem = Problem(*terms, Residual(u - data, Points(x=XS)))
    solution = engd.solve(problem)
    assert (solution.route == "windows") == (kind == "windows")
    values, size = solution(u, x=XS), solution(u, x=0)
    slopes = np.column_stack([values / size, -XS * values])
    covariance = np.linalg.inv(slopes.T @ slopes) * np.sum((values - data) ** 2) / (len(XS) - 2)
    expected = np.sqrt(np.sum(slopes @ covariance * slopes, axis=1))
    assert solution.std(u, x=XS) == pytest.approx(expected, rel=1e-4)
    assert solution.std(u.diff(x) / u, x=0.5) == pytest.approx(covariance[1, 1] ** 0.5, rel=1e-6)
    solution.save(tmp_path / "fit.npz")
    assert engd.load(tmp_path / "fit.npz", problem).std(u**2, x=0) == pytest.approx(2 * size * expected[0], rel=1e-5)


def test_what_the_data_fix_has_a_standard_error_though_its_factors_have_none():
    a, b, data = Parameter(1), Parameter(2), 3 * XS + 0.1 * np.random.default_rng(0).normal(size=len(XS))
    solution = engd.solve(Problem(Residual(a * b * x - data, Points(x=XS))))
    noise = np.sum((solution(a * b) * XS - data) ** 2) / (len(XS) - 1)
    assert solution.std(a) == solution.std(a + b) == np.inf
    assert solution.std(a * b) == pytest.approx(np.sqrt(noise / (XS @ XS)))
    assert pickle.loads(pickle.dumps(solution)).std(a * b) == solution.std(a * b)


def test_the_estimate_of_a_fourth_order_march_is_not_its_own_rounding():
    """Kuramoto-Sivashinsky's first cells merge, and each such change has huge fourth derivatives."""
    time, ring = engd.Box(t=(0, 0.1)), engd.Box(x=(0, 2 * np.pi))
    t, x = (time * ring).coordinates
    u = engd.Field(time * ring)
    u1, u2, u3, u4 = (u.diff(*[x] * order) for order in (1, 2, 3, 4))
    problem = engd.Problem(
        engd.Residual(u.diff(t) + 100 * (u * u1 / 16 + u2 / 16**2 + u4 / 16**4), time * ring),
        engd.Residual(u - np.cos(x) * (1 + np.sin(x)), time.face(t=0) * ring),
        *(engd.Residual(e.at(x=0) - e.at(x=2 * np.pi), time) for e in (u, u1, u2, u3)),
    )
    assert engd.solve(problem).error() < 3e-11


@pytest.mark.parametrize(("seed", "tol"), [(411, 1e-4), (419, 1e-12)])
def test_the_estimate_of_a_wave_is_not_what_its_linear_solver_leaves(seed, tol):
    run = stopped("evolution", seed, {"tol": tol})
    assert_near(run.estimate, run.error)
