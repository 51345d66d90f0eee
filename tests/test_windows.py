"""Initial-value problems, which are solved window after window."""

import io
import pickle
import re
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import cos, exp, pi, sin
from scipy.integrate import solve_ivp
from scipy.optimize import curve_fit
from scipy.special import erf, erfc

import engd_np as engd
from benchmarks import marches
from benchmarks.families.stopping import stopped
from engd_np import Ball, Box, Field, Parameter, Points, Problem, Residual, integral, known, laplacian, suite
from engd_np._assembly.statement import Statement
from engd_np._time import marching, matrix
from engd_np._time.lumped import Lumped
from engd_np._time.radau import radau
from engd_np._time.recognition import evolution_of
from engd_np._time.singularity import distance_ahead
from engd_np.suite._library import in_time
from engd_np.suite._library.spectral import periodic_reference


def system(end, rates, starts, start=0):
    time = Box(t=(start, end))
    (t,) = time.coordinates
    fields = [Field(time, name=f"y{index}") for index in range(len(starts))]
    equations = [Residual(y.diff(t) - rate, time) for y, rate in zip(fields, rates(t, *fields), strict=True)]
    return Problem(*equations, *(Residual(y.at(t=start) - at) for y, at in zip(fields, starts, strict=True)))


def strip(low=0, high=1, end=1):
    box = Box(x=(low, high), t=(0, end))
    return box, *box.coordinates, Field(box, name="u"), box.boundary - box.face(t=0) - box.face(t=end)


def solved(problem, **options):
    solution = engd.solve(problem, **options)
    assert (solution.route, solution.success, solution.status) == ("windows", True, "converged"), solution
    return solution


def test_radaus_rule_has_its_order():
    rule = radau(3, 2)
    assert rule.nodes == pytest.approx([(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1], abs=1e-15)
    errors = [rule.integrals[1, -1] @ rule.nodes**power * (power + 1) - 1 for power in range(6)]
    assert max(map(abs, errors[:5])) < 1e-14 < 1e-3 < abs(errors[5])


@pytest.mark.parametrize("distance", [0.3, 1, 4])
def test_a_pole_ahead_is_seen_and_one_behind_is_not(distance):
    places = np.polynomial.legendre.leggauss(20)[0]
    series = np.polynomial.legendre.legfit(places, 1 / (1 + 2 * distance - places), 19)[:, None]
    assert distance_ahead(1e-200 * series) == pytest.approx(distance, rel=0.25)
    assert distance_ahead(series * (-1) ** np.arange(20)[:, None]) == np.inf


def test_a_near_pole_is_overestimated_by_less_than_a_window_allows_for():
    places = np.polynomial.legendre.leggauss(20)[0]
    series = np.polynomial.legendre.legfit(places, 1 / (1.2 - places), 19)[:, None]
    assert 0.1 < distance_ahead(series) < 0.1 / marching._TOWARDS_SINGULARITY


def test_few_windows_are_tried_beyond_a_fold(monkeypatch):
    accepted, attempt = [], Lumped.attempt

    def counted(*arguments):
        found = attempt(*arguments)
        accepted.append(found.window is not None)
        return found

    monkeypatch.setattr(Lumped, "attempt", counted)
    solved(suite.problems["van-der-pol"].problem, tol=1e-3)
    assert np.mean(accepted) > 0.7  # blind to folds, it is about 0.6


@pytest.mark.parametrize(
    ("name", "most"),
    [
        *[(name, 1e-12) for name in ("growth", "dose", "bloch", "robertson", "van-der-pol", "long-oscillator")],
        ("epidemic", 1e-11),
        ("burgers", 1e-10),
    ],
)
def test_the_suites_problems(name, most):
    case = suite.problems[name]
    assert case.error(solved(case.problem)) < most


@settings(max_examples=12)
@given(st.floats(0.5, 99.5), st.floats(-5, -1))
def test_no_pulse_is_stepped_over(moment, decades):
    case = in_time.dose(moment, 10**decades)
    assert case.error(solved(case.problem)) < 1e-9


def bell(t):
    return exp(-(((t - 71.7) / 0.002) ** 2)) / (0.002 * pi**0.5)


@pytest.mark.parametrize(
    ("forcing", "total"),
    [
        (lambda t: known(bell, t), 1),
        (lambda t: np.where(abs(t - 33.3) < 1e-3, 500, 0), 1),
        (lambda t: np.where(t % 0.5 < 1e-3, 1000, 0), 200),
        (lambda t: 1e-4 / (1e-8 + (t - 43) ** 2), np.arctan(57e4) + np.arctan(43e4)),
        (lambda t: known(lambda times: np.interp(times, [0, 50, 50.1, 50.2, 100], [0, 0, 1, 0, 0]), t), 0.1),
        (lambda t: t**-0.5, 20),
    ],
)
def test_rough_forcing_is_integrated(forcing, total):
    assert solved(system(100, lambda t, y: [forcing(t)], [0]))("y0", t=100) == pytest.approx(total, rel=1e-9)


def test_a_switch_in_the_state_is_found():
    solution = solved(system(6, lambda t, x, v: [v, -np.sign(x)], [0.5, 0]))
    assert solution("y0", t=[2, 3.5, 6]) == pytest.approx([-0.5, 0.375, -0.5], abs=1e-13)


def test_each_field_keeps_its_own_digits():
    times = np.linspace(0, 300, 77)
    solution = solved(system(300, lambda t, a, b, c: [a, -b, 1 - exp(c)], [1, 1, 1]))
    assert solution("y0", t=times) == pytest.approx(exp(times), rel=1e-11, abs=0)
    assert solution("y1", t=times) == pytest.approx(exp(-times), rel=1e-11, abs=0)
    assert solution("y2", t=times) == pytest.approx(-np.log1p((1 / np.e - 1) * exp(-times)), abs=1e-13)


@settings(max_examples=6)
@given(st.floats(-20, 20), st.floats(-20, 20))
def test_units_change_nothing(in_time, in_size):
    second, unit = 10**in_time, 10**in_size
    solution = solved(system(40 * second, lambda t, y: [y * (1 - y / unit) / second], [1e-9 * unit]))
    times = np.linspace(0, 40, 9)
    assert solution("y0", t=times * second) / unit == pytest.approx(1 / (1 + (1e9 - 1) * exp(-times)), rel=1e-11, abs=0)


def test_a_large_sparse_system():
    solution = solved(system(20, lambda t, *y: [-y[0], *(y[k - 1] - y[k] for k in range(1, 24))], [1] + [0] * 23))
    assert solution("y23", t=20) == pytest.approx(20.0**23 * exp(-20) / np.prod(np.arange(1.0, 24)), rel=1e-13)


def test_a_pendulum_with_its_constraint():
    time = Box(t=(0, 10))
    (t,), (x, y, pull) = time.coordinates, (Field(time) for _ in range(3))
    equations = x.diff(t, t) + pull * x, y.diff(t, t) + pull * y + 1, x**2 + y**2 - 1
    starts = x - sin(1), y + cos(1), x.diff(t), y.diff(t)
    solution = solved(Problem(*(Residual(e, time) for e in equations), *(Residual(e.at(t=0)) for e in starts)))
    angle = solve_ivp(lambda _, z: [z[1], -sin(z[0])], (0, 10), [1, 0], "DOP853", rtol=1e-13, atol=1e-14).y[0, -1]
    assert solution(x, t=10) == pytest.approx(sin(angle), abs=1e-13)
    assert solution(pull, t=10) == pytest.approx(3 * cos(angle) - 2 * cos(1), abs=1e-9)


def test_a_guess_chooses_a_root():
    time = Box(t=(0, 1))
    y, z = Field(time), Field(time)
    problem = Problem(Residual(y.diff(*time.coordinates) - z, time), Residual(z**2 - 4, time), Residual(y.at(t=0)))
    assert [solved(problem, start={z: z0})(y, t=1) for z0 in (1, -1)] == pytest.approx([2, -2], rel=1e-13)


@pytest.mark.parametrize(("seed", "tol"), [(532, 1.25e-3), (712, 0.048)])
def test_a_wild_iterate_is_not_taken_for_convergence(seed, tol):
    """From a poor guess, a cube sends Newton's method far off, where a loose tolerance is large."""
    run = stopped("ordinary", seed, {"tol": tol})
    assert run.error < tol
    assert "no solution" not in run.message


def test_equations_that_newtons_method_finds_hard():
    time = Box(t=(0, 40))
    (t,), y, z = time.coordinates, Field(time), Field(time)
    driven, start = Residual(y.diff(t) - z, time), Residual(y.at(t=0) - 1)
    for algebraic, last in ((z**2 - y, 441), (np.log(z) + y, np.log(40 + np.e)), (exp(40 * z) - exp(40), 41)):
        assert solved(Problem(driven, Residual(algebraic, time), start))(y, t=40) == pytest.approx(last, rel=1e-13)
    implicit = Residual(y.diff(t) ** 3 + y.diff(t) - t**3 - t, time)
    solution = solved(Problem(implicit, start))
    assert solution(y, t=40) == pytest.approx(801, rel=1e-13)
    assert solution.iterations < 30


@pytest.mark.parametrize("start", [0, 50])
def test_any_name_order_and_direction(start):
    line = Box(s=(0, 50))
    (s,), y = line.coordinates, Field(line)
    truth = cos(s) + cos(2 * s)
    errors = [y - truth, *((y - truth).diff(*[s] * order) for order in (1, 2, 3))]
    equation = Residual(y.diff(s, s, s, s) + 5 * y.diff(s, s) + 4 * y, line)
    solution = solved(Problem(equation, *(Residual(error.at(s=start)) for error in errors)))
    for error, most in zip(errors, (1e-12, 1e-12, 1e-11, 1e-9), strict=True):
        assert abs(solution(error, s=np.linspace(0, 50, 301))).max() < most
    assert solution(integral(y, line)) == pytest.approx(sin(50) + sin(100) / 2, abs=1e-12)


def others():
    box, x, t, u, sides = strip()
    time, first, heat = Box(t=(0, 1)), Residual(u - sin(pi * x), box.face(t=0)), u.diff(t) - u.diff(x, x)
    y, control, rate, own = Field(time), Field(time), Parameter(1), Field(time, hidden=(4,))
    decay, start = Residual(y.diff(t) + y, time), Residual(y.at(t=0) - 1)
    steered = Residual(y.diff(t) - control, time)
    return {
        "periodic": (Residual(y.diff(t) + y - sin(2 * pi * t), time), Residual(y.at(t=0) - y.at(t=1))),
        "two ends": (Residual(y.diff(t, t) + y, time), start, Residual(y.at(t=1))),
        "control": (steered, start, engd.Energy(y**2 + control**2, time)),
        "control by a penalty": (steered, start, Residual(y, time, weight=1), Residual(control, time, weight=1)),
        "no start": (Residual(y.diff(t, t) + y, time), start),
        "delay": (Residual(y.diff(t) + y.at(t=t / 2), time), start),
        "memory": (Residual(y.diff(t) + integral(y, time), time), start),
        "a loose parameter": (Residual(y.diff(t) + rate * y, time), start),
        "data alone": (decay, Residual(y - np.ones(3), Points(t=[0, 0.5, 1]))),
        "a network": (Residual(own.diff(t) + own, time), Residual(own.at(t=0) - 1)),
        "no boundary": (Residual(heat, box), first),
        "backward heat": (Residual(u.diff(t) + u.diff(x, x), box), first, Residual(u, sides)),
        "Laplace": (Residual(laplacian(u, x, t), box), first, Residual(u.diff(t), box.face(t=0)), Residual(u, sides)),
    }


@pytest.mark.parametrize("name", others())
def test_other_problems_are_solved_whole(name):
    assert evolution_of(Statement(Problem(*others()[name]))) is None


def test_what_is_not_finite_is_named():
    with pytest.raises(ValueError, match="'term0' is not finite"):
        engd.solve(system(1, lambda t, y: [np.log(t - 2)], [1]))


@pytest.mark.parametrize(("rate", "start", "moment"), [(np.square, 1, 1), (lambda y: 1 + y**2, 0, pi / 2), (exp, 0, 1)])
def test_a_blow_up_ends_with_its_time(rate, start, moment):
    solution = engd.solve(system(2, lambda t, y: [rate(y)], [start]))
    assert (solution.success, solution.status) == (False, "stalled")
    assert float(re.search(r"blows up at t = ([\d.]+),", solution.message)[1]) == pytest.approx(moment, rel=1e-9)
    before = solve_ivp(lambda _, y: rate(y), (0, 0.9), [start], "DOP853", rtol=1e-13, atol=1e-14).y[0, -1]
    assert solution("y0", t=[0.9, 1.9]) == pytest.approx([before, np.nan], rel=1e-11, nan_ok=True)


def test_chattering_is_no_blow_up():
    solution = engd.solve(system(3, lambda t, y: [-np.sign(y)], [1]))
    assert not solution.success
    assert "can't be continued beyond t = 1:" in solution.message


@pytest.mark.slow
def test_a_shock_ends_the_solution():
    box, x, t, u, _ = strip(-1)
    equation, start = Residual(u.diff(t) + (u + 0.5) * u.diff(x), box), Residual(u + sin(pi * x), box.face(t=0))
    solution = engd.solve(Problem(equation, start, Residual(u.at(x=-1) - u.at(x=1), Box(t=(0, 1)))), tol=1e-8)
    assert float(re.search(r"blows up at t = ([\d.]+),", solution.message)[1]) == pytest.approx(1 / pi, abs=1e-4)


def test_conditions_that_disagree_are_no_success():
    box, x, t, u, sides = strip()
    terms = Residual(u.diff(t) - u.diff(x, x), box), Residual(u, box.face(t=0)), Residual(u, sides)
    solution = engd.solve(Problem(*terms, Residual(u - t, box.face(x=0))), tol=1e-4)
    assert not solution.success
    assert "no solution" in solution.message


def test_starts_that_disagree_are_no_success_however_large_the_field_grows():
    problem = system(40, lambda t, y: [y], [1])
    (y,) = problem._unknowns
    for other in (y, y.diff(*y.domain.coordinates)):
        assert not engd.solve(Problem(*problem._terms.values(), Residual(other.at(t=0) - 1.1))).success


@pytest.mark.slow
def test_a_radiating_wall_takes_few_windows_and_loses_what_it_radiates():
    box, x, t, u, _ = strip(end=0.2)
    flux, loss = (1 + u / 300) * u.diff(x), 2e-8 * (u**4 - 300**4)
    walls = Residual(u.diff(x), box.face(x=0)), Residual(flux + loss, box.face(x=1))
    solution = solved(
        Problem(Residual(u.diff(t) - flux.diff(x), box), Residual(u - 1000, box.face(t=0)), *walls), tol=1e-9
    )
    balance = integral(u.at(t=0.2), Box(x=(0, 1))) + integral(loss.at(x=1), Box(t=(0, 0.2)))
    assert solution(balance) == pytest.approx(1000, rel=1e-8)
    assert solution.iterations < 40


@pytest.mark.slow
def test_data_that_clash_in_the_plane_leave_no_trace():
    square, time = Box(x=(0, 1), y=(0, 1)), Box(t=(0, 0.05))
    (x, y, t), u = (square * time).coordinates, Field(square * time)
    conditions = Residual(u - 1, square * time.face(t=0)), Residual(u, square.boundary * time)
    solution = solved(Problem(Residual(u.diff(t) - laplacian(u, x, y), square * time), *conditions), tol=1e-4)
    middle = sum(4 / (k * pi) * sin(k * pi / 2) * exp(-(k**2) * pi**2 * 0.05) for k in range(1, 20, 2))
    assert solution(u, x=0.5, y=0.5, t=0.05) == pytest.approx(middle**2, rel=1e-4)


def test_the_spectral_reference_has_order_four():
    """On Burgers' equation, whose solution is −2ν·φ_x/φ for any φ that solves the heat equation."""

    def exact(x, t):
        return 0.6 * exp(-0.3 * t) * sin(x) / (1.5 + exp(-0.3 * t) * cos(x))

    first, (x, t) = (
        np.fft.rfft(exact(np.arange(128) * pi / 64, 0), norm="forward"),
        np.random.default_rng(0).random((2, 50)),
    )
    references = (
        periodic_reference((0, 2 * pi), first, lambda k: -0.3 * k**2, in_time._squared, steps) for steps in (100, 200)
    )
    coarse, fine = (abs(own(6 * x, t) - exact(6 * x, t)).max() for own in references)
    assert fine < min(coarse / 12, 1e-9)


def front():
    box, x, t, u, _ = strip(0, 1, 0.4)
    truth = 1 - np.tanh((x - 0.1 - t) / 0.02)
    equation = Residual(u.diff(t) + u * u.diff(x) - 0.01 * u.diff(x, x), box)
    return Problem(equation, Residual(u - truth, box.boundary - box.face(t=0.4))), u, truth


@pytest.mark.slow
def test_cells_follow_a_front_and_merge_behind_it():
    problem, u, truth = front()
    solution, places = solved(problem, tol=1e-9), np.linspace(0, 1, 201)
    assert abs(solution(u - truth, x=places[:, None], t=np.linspace(0, 0.4, 23))).max() < 1e-6
    mesh = solution._record.discretisation.models[0].mesh
    for moment in (0.1, 0.4):
        ahead, behind = mesh.widths[mesh.locate(np.array([[0.1 + moment, 0.02], [moment] * 2])), 0]
        assert ahead < behind
    assert np.diff(mesh.firsts).max() <= 8
    line = Box(x=(0, 1))
    assert solution(integral(u - truth, line), t=[0.1, 0.3]) == pytest.approx(0, abs=1e-9)
    assert solution(integral(u.diff(*line.coordinates), u.domain)) == pytest.approx(-0.8, abs=1e-5)
    assert len(solution.plot(u, cells=True).collections[-1].get_segments()) == len(mesh)
    plt.close("all")


@pytest.mark.slow
def test_a_jump_at_the_boundary_in_mid_run():
    box, x, t, u, _ = strip(0, 10, 2)
    conditions = Residual(u, box.face(t=0)), Residual(u - (t > 1), box.face(x=0)), Residual(u, box.face(x=10))
    solution = solved(Problem(Residual(u.diff(t) - u.diff(x, x) / 4, box), *conditions), tol=1e-9)
    places = np.linspace(0, 3, 31)
    assert solution(u, x=places, t=[[0.9], [2]]) == pytest.approx(np.array([0 * places, erfc(places)]), abs=1e-7)


def test_a_forced_beam():
    box, x, t, u, sides = strip(end=2)
    equation = Residual(u.diff(t, t) + u.diff(x, x, x, x) - sin(pi * x) * sin(5 * t), box)
    rest = [
        Residual(e, part)
        for e, part in ((u, sides), (u.diff(x, x), sides), (u, box.face(t=0)), (u.diff(t), box.face(t=0)))
    ]
    truth = sin(pi * x) * (sin(5 * t) - 5 / pi**2 * sin(pi**2 * t)) / (pi**4 - 25)
    assert suite.Case(problem := Problem(equation, *rest), {u: truth}).error(solved(problem)) < 1e-11


def test_a_tank_at_the_end_of_a_rod_and_an_integral():
    box, x, t, u, _ = strip(end=2)
    time, truth = Box(t=(0, 2)), exp(-t) * cos(x)
    tank = Field(time)
    problem = Problem(
        Residual(u.diff(t) - u.diff(x, x), box),
        Residual(u - truth, box.face(t=0)),
        Residual(u.diff(x), box.face(x=0)),
        Residual(u - tank, box.face(x=1)),
        Residual(tank.diff(t) + integral(u, Box(x=(0, 1))) / np.tan(1), time),
        Residual(tank.at(t=0) - cos(1)),
    )
    assert suite.Case(problem, {u: truth, tank: cos(1) * exp(-t)}).error(solved(problem)) < 1e-12


def drumhead():
    square, time = Box(x=(0, 1), y=(0, 1)), Box(t=(0, 15))
    (x, y, t), u = (square * time).coordinates, Field(square * time)
    truth = sin(pi * x) * sin(pi * y) * cos(2**0.5 * pi * t)
    starts = Residual((u - truth).at(t=0), square), Residual(u.diff(t).at(t=0), square)
    wave = Residual(u.diff(t, t) - laplacian(u, x, y), square * time)
    return Problem(wave, Residual(u, square.boundary * time), *starts), {u: truth}


def test_one_factorisation_serves_many_windows(monkeypatch):
    made, factor = [], matrix.multifrontal_factor
    monkeypatch.setattr(matrix, "multifrontal_factor", lambda *arguments: made.append(1) or factor(*arguments))
    case, marks = suite.Case(*drumhead()), []
    solution = solved(case.problem, tol=1e-6, callback=lambda state: marks.append(len(made)))
    assert case.error(solution) < 1e-5
    assert marks[-1] - marks[0] < solution.iterations / 2


def test_a_run_that_carries_on_with_a_larger_tol_keeps_its_degree_in_time():
    case = suite.Case(*drumhead())
    part = engd.solve(case.problem, tol=1e-9, max_iterations=2)
    whole = solved(case.problem, tol=1e-5, start=part)
    assert len(set(whole._fields.models[0].mesh.degrees[:, -1])) == 1
    assert case.error(whole) < 1e-4


@pytest.mark.slow
def test_a_flow_past_a_cylinder_starts_in_few_windows():
    """Its cells change several times, and none of that may pass for a fast change in time."""
    flow = marches.shedding(end=0.3)
    solution = engd.solve(flow.problem, tol=1e-3, max_iterations=10)
    assert solution.status == "converged"
    outflow = integral(solution._unknowns[0].at(x=2.2), Box(y=(0, 0.41)))
    assert solution(outflow, t=0.3) == pytest.approx(0.41 * sin(0.3 * pi / 8), rel=1e-2)


def test_a_flow_with_its_pressure():
    square, time, viscosity = Box(x=(0, pi), y=(0, pi)), Box(t=(0, 1)), 0.01
    (x, y, t), (u, v, p) = (square * time).coordinates, (Field(square * time) for _ in range(3))
    decay = exp(-2 * viscosity * t)
    truth = {u: sin(x) * cos(y) * decay, v: -cos(x) * sin(y) * decay}
    terms = [Residual(u.diff(x) + v.diff(y), square * time)]
    for w, along in ((u, x), (v, y)):
        momentum = w.diff(t) + u * w.diff(x) + v * w.diff(y) + p.diff(along) - viscosity * laplacian(w, x, y)
        terms += [Residual(w - truth[w], part) for part in (square * time.face(t=0), square.boundary * time)]
        terms.append(Residual(momentum, square * time))
    case = suite.Case(Problem(*terms), truth | {p.diff(x): -sin(2 * x) * decay**2 / 2})
    assert case.error(solved(case.problem)) < 1e-10


@pytest.mark.parametrize("solid", [Ball(1, x=0, y=0), Box(x=(0, 1), y=(0, 1), z=(0, 1))], ids=["disk", "cube"])
def test_heat_in_the_plane_and_in_space(solid):
    time = Box(t=(0, 0.2))
    (*places, t), u = (solid * time).coordinates, Field(solid * time)
    truth = exp(-len(places) * t) * sin(sum(places) + 1)
    conditions = (Residual(u - truth, part) for part in (solid * time.face(t=0), solid.boundary * time))
    problem = Problem(Residual(u.diff(t) - laplacian(u, *places), solid * time), *conditions)
    assert suite.Case(problem, {u: truth}).error(solved(problem, tol=1e-9)) < 1e-8


def reaction(times, data, start=1.0, **options):
    """A → B → C, whose second rate is a million times the first."""
    rates = Parameter(start, positive=True, name="slow", **options), Parameter(1e5, positive=True, name="fast")
    problem = system(times[-1], lambda t, a, b: [-rates[0] * a, rates[0] * a - rates[1] * b], [1, 0])
    misfit = Residual(problem._unknowns[2] / data - 1, Points(t=times))
    assert problem._labels[2] == "y1"
    return Problem(*problem._terms.values(), misfit)


def intermediate(times, slow, fast):
    return slow / (fast - slow) * (exp(-slow * times) - exp(-fast * times))


TIMES = np.logspace(-7, 1, 25)
NOISY = intermediate(TIMES, 0.3, 3e5) * (1 + 0.02 * np.random.default_rng(0).normal(size=len(TIMES)))


def test_stiff_rates_and_their_standard_errors():
    solution = solved(reaction(TIMES, NOISY))
    best, covariance = curve_fit(
        lambda t, *k: intermediate(t, *k) / NOISY, TIMES, 1 + 0 * TIMES, (0.3, 3e5), xtol=1e-14
    )
    assert [solution("slow"), solution("fast")] == pytest.approx(best, rel=1e-5)
    assert [solution.std("slow"), solution.std("fast")] == pytest.approx(np.sqrt(np.diag(covariance)), rel=1e-5)


def test_a_rate_is_fixed_by_a_condition_that_amplifies_its_rounding():
    run = stopped("calibration", 528, {})
    assert run.success
    assert run.error < 1e-10


def test_the_rounding_of_such_a_condition_is_in_the_estimate():
    """A logistic curve is held at 0.999999, where it hardly depends on its rate."""
    run = stopped("calibration", 619, {})
    assert run.error > 1e-13
    assert 1 / 10 < run.estimate / run.error < 10


def test_a_fit_keeps_its_bounds():
    solution = engd.solve(reaction(TIMES, NOISY, 0.1, bounds=(0, 0.2)))
    assert (solution("slow"), solution.success) == (pytest.approx(0.2, rel=1e-14), True)


def test_a_frequency_is_found_from_far_away_and_a_product_is_not_split():
    time, times = Box(t=(0, 30)), np.linspace(0, 30, 120)
    (t,), y, (stiffness, mass, size) = time.coordinates, Field(time), (Parameter(1) for _ in range(3))
    starts = Residual(y.at(t=0) - size), Residual(y.diff(t).at(t=0))
    misfit = Residual(y - 2 * cos(3 * times), Points(t=times))
    solution = solved(Problem(Residual(y.diff(t, t) + stiffness * mass * y, time), *starts, misfit))
    assert [solution(stiffness * mass), solution(size)] == pytest.approx([9, 2], rel=1e-10)
    assert solution.std(stiffness) == solution.std(mass) == np.inf > solution.std(size)


def test_a_diffusivity():
    (box, x, t, u, _), rng = strip(0, 4), np.random.default_rng(0)
    diffusivity, (places, times, noise) = Parameter(0.08, positive=True), rng.uniform(0.1, 1, (3, 30))

    def exact(at, value):
        return erf(at[0] / np.sqrt(4 * value * (at[1] + 0.2)))

    data = exact((places, times), 0.05) + 0.01 * (noise - 0.55)
    conditions = (
        Residual(u - erf(x / (0.8 * diffusivity) ** 0.5), box.face(t=0)),
        Residual(u, box.face(x=0)),
        Residual(u - 1, box.face(x=4)),
    )
    equation = Residual(u.diff(t) - diffusivity * u.diff(x, x), box)
    solution = solved(Problem(equation, *conditions, Residual(u - data, Points(x=places, t=times))), tol=1e-9)
    (best,), ((variance,),) = curve_fit(exact, (places, times), data, [0.05], xtol=1e-14)
    assert [solution(diffusivity), solution.std(diffusivity)] == pytest.approx([best, variance**0.5], rel=1e-4)


def backwards():
    time = Box(t=(0, 40))
    (t,), y = time.coordinates, Field(time, name="y")
    return Problem(Residual(y.diff(t) + y * cos(t), time), Residual(y.at(t=40) - 1))


@pytest.mark.parametrize(
    ("build", "tol"),
    [
        (lambda: in_time.robertson().problem, 1e-12),
        (backwards, 1e-12),
        (lambda: front()[0], 1e-5),
        (lambda: drumhead()[0], 1e-5),
        (lambda: reaction(TIMES, NOISY), 1e-12),
    ],
)
def test_a_saved_run_resumes_exactly(build, tol, tmp_path):
    whole, part = solved(build(), tol=tol), engd.solve(build(), tol=tol, max_iterations=2)
    assert (part.status, part.success, part.iterations) == ("max_iterations", False, 2)
    part.save(tmp_path / "part.npz")
    resumed = solved(build(), tol=tol, start=engd.load(tmp_path / "part.npz"))
    np.testing.assert_array_equal(resumed.theta, whole.theta)
    np.testing.assert_array_equal(resumed.history["energy"], whole.history["energy"])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(whole)).theta, whole.theta)
    assert solved(build(), tol=tol, start=resumed).iterations == whole.iterations


def test_a_smaller_tol_starts_again():
    case = suite.problems["long-oscillator"]
    rough = solved(case.problem, tol=1e-6)
    assert case.error(solved(case.problem, start=rough)) < 1e-12 < case.error(rough) < 1e-5


def test_ctrl_c_keeps_the_windows_and_a_callback_sees_them():
    problem, states = system(30, lambda t, y: [y], [1]), []

    def interrupt(state):
        states.append(state)
        if state.iteration == 2:
            raise KeyboardInterrupt

    solution = engd.solve(problem, callback=interrupt)
    reached = float(re.search(r"stopped at t = ([\d.]+)\. ", solution.message)[1]) - 1e-6
    assert solution("y0", t=[reached, 30]) == pytest.approx([exp(reached), np.nan], rel=1e-11, nan_ok=True)
    assert [state("y0", t=reached) for state in states] == pytest.approx([np.nan, exp(reached)], nan_ok=True)
    with pytest.raises(ValueError, match="only a part of its time"):
        engd.solve(problem, engd.GD(), start=solution)


def test_windows_start_a_whole_solve():
    time = Box(t=(0, 20))
    (t,), y = time.coordinates, Field(time)
    equation = Residual(y.diff(t) + y**3 - cos(pi * t / 2), time)
    transient = solved(Problem(equation, Residual(y.at(t=0))))
    periodic = engd.solve(Problem(equation, Residual(y.at(t=0) - y.at(t=20))), start=transient)
    assert (periodic.route, periodic.success) == ("sparse", True)
    assert periodic(y, t=20) == pytest.approx(transient(y, t=20), abs=1e-4)


def test_the_bar_shows_the_time_reached(monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := io.StringIO())
    monkeypatch.setattr("tqdm.std.time", iter(np.arange(1e4)).__next__)  # so that every window is shown
    solved(system(30, lambda t, y: [y], [1]), progress=True)
    shown = re.findall(r"(\d+)%[^\r]*t = ([\d.]+)", screen.getvalue())
    assert len(shown) > 3
    assert [float(share) for share, _ in shown] == pytest.approx([float(at) / 0.3 for _, at in shown], abs=1)


@pytest.mark.parametrize(("power", "root"), [(2, 0.0), (3, 0.0), (2, 2.0)])
def test_an_initial_condition_may_have_a_multiple_root(power, root):
    time = Box(t=(0, 1))
    u = Field(time)
    solution = solved(Problem(Residual(u.diff(*time.coordinates) - 1, time), Residual((u.at(t=0) - root) ** power)))
    assert solution(u, t=1) == pytest.approx(root + 1, abs=1e-13)


@pytest.mark.parametrize("moment", [5.25, 300.7])
def test_an_algebraic_field_bears_the_rounding_of_a_late_pulse(moment):
    """The pulse cancels in v, but the rounding of its time doesn't."""
    span = Box(t=(0, moment + 1))
    (t,) = span.coordinates
    u, v, pulse = Field(span), Field(span), np.exp(-(((t - moment) / 0.013) ** 2))
    equations = (u - pulse).diff(t) + u - pulse + v - 1, v + v**3 - 2 - (u - pulse)
    solution = engd.solve(Problem(*(Residual(e, span) for e in equations), Residual(u.at(t=0))), max_iterations=500)
    assert solution.success
    assert solution(u, t=moment) == pytest.approx(1, abs=1e-10)
