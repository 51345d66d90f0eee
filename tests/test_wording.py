"""The same answer, however the problem is written. `test_families.py` has the mechanical rewritings."""

import autograd.numpy as anp
import numpy as np
import pytest
from numpy import exp, pi, sin, sqrt
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

import engd_np as engd
from benchmarks.peers import two_point
from engd_np import Box, Energy, Field, Parameter, Points, Problem, Residual, integral

LINE, SQUARE = Box(x=(0, 1)), Box(x=(0, 1), y=(0, 1))
X, Y, T = Box(x=(0, 1), y=(0, 1), t=(0, 1)).coordinates
XS = np.linspace(0, 1, 41)


def solved(*terms, **options):
    solution = engd.solve(Problem(*terms), **options)
    assert solution.success, solution.message
    return solution


def test_one_term_for_both_ends_gives_what_two_do():
    u = Field(LINE)
    equation = Residual(u.diff(X, X) - 10 ** (u / 0.05), LINE)
    joined = solved(equation, Residual(u - (1 - X), LINE.boundary))
    split = solved(Residual(1e6 * u.at(x=1)), equation, Residual(u - 1, Points(x=0)))
    assert joined(u, x=0.5) == pytest.approx(-0.0252651095, rel=1e-7)
    assert joined(u, x=XS) == pytest.approx(split(u, x=XS), abs=1e-11)


def test_nothing_leaks_through_a_thin_coefficient():
    """It is Cash and Mazzia's problem 17."""
    line, eps = Box(x=(-0.1, 0.1)), 1e-10
    u, xs = Field(line), np.array([-0.05, -1e-5, 2e-6, 1e-3])
    equation = u.diff(X, X) + 3 * eps * u / (eps + X**2) ** 2
    solution = solved(Residual(equation, line), Residual(u - X / sqrt(eps + X**2), line.boundary))
    assert solution(u, x=xs) == pytest.approx(xs / sqrt(eps + xs**2), abs=1e-10)


def test_a_guess_is_used_as_it_is_given():
    done, hot, coolant = (Field(LINE) for _ in range(3))
    rate = exp(-19846 / hot) * (1 - done)
    solution = solved(
        Residual(done.diff(X) - 3.769911184e12 * rate, LINE),
        Residual(hot.diff(X) - 0.2056315191 * (coolant - hot) - 6.511664773e14 * rate, LINE),
        Residual(coolant.diff(X) - 1.696460033 * (coolant - hot), LINE),
        *map(Residual, (done.at(x=0), hot.at(x=0) - 673, coolant.at(x=1) - 200)),
        start={done: X, hot: 673, coolant: 800 - 600 * X},
    )
    assert solution(coolant, x=0) == pytest.approx(660.164913756, rel=1e-9)


def test_the_simplest_start_finds_the_stagnation_flow_on_any_seed():
    line = Box(x=(0, 12))
    f = Field(line)
    ends = f.at(x=0), f.diff(X).at(x=0), f.diff(X).at(x=12) - 1
    terms = Residual(f.diff(X, X, X) + f * f.diff(X, X) + 1 - f.diff(X) ** 2, line), *map(Residual, ends)
    first, second = (solved(*terms, seed=seed) for seed in (0, 5))
    assert first(f.diff(X, X), x=0) == pytest.approx(1.2325876568, rel=1e-9)
    assert np.array_equal(first(f, x=XS), second(f, x=XS))


@pytest.mark.parametrize("contrast", [1e-2, 4e-3, 2e-3])
def test_the_simplest_start_is_no_steep_line_between_two_materials(contrast):
    """Lines that meet these conditions reach far beyond the solution, where the exponential overflows."""
    left, right = Box(x=(0, 1)), Box(x=(1, 2))
    (x,) = left.coordinates
    a, b = Field(left), Field(right)
    truths = x - x**2 / 2, 0.5 + (x - 1) ** 2
    problem = Problem(
        *(
            Residual((u - truth).diff(x, x) - np.sinh(u) + np.sinh(truth), u.domain)
            for u, truth in zip((a, b), truths, strict=True)
        ),
        Residual((a - b).at(x=1)),
        Residual((a.diff(x) - contrast * b.diff(x)).at(x=1)),
        Residual(a.diff(x).at(x=0) - 1),
        Residual((b.diff(x) + b**3).at(x=2) - 2 - 1.5**3),
    )
    solution = engd.solve(problem)
    assert solution.success
    assert solution(b, x=2) == pytest.approx(1.5, abs=1e-12)


def test_a_trial_that_is_not_finite_is_only_too_long():
    """It is Thomas and Fermi's equation, mapped to the unit interval."""
    u = Field(LINE)
    bend = (1 - X) ** 2 * ((1 - X) ** 2 * u.diff(X)).diff(X)
    solution = solved(Residual(bend - u**1.5 / sqrt(X / (1 - X)), LINE), Residual(u - (1 - X), LINE.boundary))
    assert solution(u.diff(X), x=0) == pytest.approx(-1.5880710226, rel=1e-4)


def test_a_condition_that_the_model_already_meets_does_no_harm():
    u = Field.from_function(LINE, lambda c, x: sum(c[k] * anp.sin((k + 1) * pi * x) for k in range(4)), np.ones(4))
    solution = solved(Residual(u.diff(X, X) + sin(pi * X), LINE), Residual(u, LINE.boundary))
    assert solution(u, x=0.5) == pytest.approx(1 / pi**2, rel=1e-13)


def test_a_reaction_past_its_fold_ignites():
    def source(heat):
        return 8 * exp(heat / (1 + 0.1 * heat))

    u = Field(LINE)
    solution = solved(Residual(u.diff(X, X) + source(u), LINE), Residual(u, LINE.boundary))
    peak = solution(u, x=0.5)
    march = solve_ivp(lambda _, y: [y[1], -source(y[0])], (0.5, 1), [peak, 0], "DOP853", rtol=1e-12, atol=1e-12)
    assert peak > 1e3
    assert abs(march.y[0, -1]) < 1e-9 * peak


@pytest.mark.parametrize("kind", two_point.KINDS)
def test_it_solves_what_solve_bvp_solves_from_the_same_guess(kind):
    problems = (two_point.draw(kind, seed) for seed in range(10))
    problem = next(problem for problem in problems if two_point.by_scipy(problem)[0])
    assert two_point.by_engd(problem)[0]


def test_a_system_of_first_order_is_saved_and_resumed_with_all_its_fields(tmp_path):
    u, p, q = (Field(SQUARE, name=name) for name in "upq")
    exact = exp(X) * sin(Y)
    terms = [Residual(e, SQUARE) for e in (p - u.diff(X), q - u.diff(Y), p.diff(X) + q.diff(Y) + u**3 - exact**3)]
    problem = Problem(*terms, Residual(u - exact, SQUARE.boundary))
    engd.solve(problem, max_iterations=1).save(tmp_path / "half.npz")
    solution = engd.solve(problem, start=engd.load(tmp_path / "half.npz", problem))
    assert solution.success
    assert solution(q, x=XS, y=0.3) == pytest.approx(exp(XS) * np.cos(0.3), rel=1e-9)


def wave_of_first_order():
    """The speed has another unit and zero, and the other sign."""
    strip = Box(x=(0, 1), t=(0, 6))
    u, speed, slope = (Field(strip, name=name) for name in ("u", "speed", "slope"))
    equations = speed - 300 + 1e3 * u.diff(T), slope - u.diff(X), speed.diff(T) / 1e3 + slope.diff(X)
    starts = (Residual(e, strip.face(t=0)) for e in (u - sin(pi * X), speed - 300))
    ends = Residual(u, LINE.boundary * Box(t=(0, 6)))
    return Problem(*(Residual(e, strip) for e in equations), *starts, ends)


def test_a_march_of_first_order_is_saved_and_resumed_with_all_its_fields(tmp_path):
    problem = wave_of_first_order()
    engd.solve(problem, max_iterations=2).save(tmp_path / "half.npz")
    half = engd.load(tmp_path / "half.npz")
    assert half("slope", x=XS, t=0) == pytest.approx(pi * np.cos(pi * XS), abs=1e-8)
    assert np.isnan(half("slope", x=0.5, t=6))
    solution = engd.solve(problem, start=half)
    assert solution.success
    assert solution.route == "windows"
    assert solution.iterations == engd.solve(problem).iterations > 2
    assert solution("speed", x=XS, t=5.3) == pytest.approx(300 + 1e3 * pi * sin(pi * XS) * sin(pi * 5.3), abs=1e-5)
    assert str(solution).count("only names a derivative") == 2


def test_a_start_for_an_eliminated_field_is_no_obstacle_to_a_march():
    strip = Box(x=(0, 1), t=(0, 1))
    u, slope = Field(strip), Field(strip)
    solution = solved(
        *(Residual(e, strip) for e in (slope - u.diff(X), u.diff(T) - slope.diff(X) / pi**2)),
        *(Residual(e, strip.face(t=0)) for e in (u - sin(pi * X), slope - pi * np.cos(pi * X))),
        Residual(u, LINE.boundary * Box(t=(0, 1))),
    )
    assert solution.route == "windows"
    assert solution(slope, x=XS, t=1) == pytest.approx(pi * np.cos(pi * XS) / np.e, abs=1e-8)


@pytest.mark.slow
def test_a_system_of_first_order_needs_only_one_network(tmp_path):
    box = Box(**dict.fromkeys("abcd", (0, 1)))
    axes, u = box.coordinates, Field(box, name="u")
    flux, exact = Field(box, shape=(4,), name="flux"), sin(sum(axes) / 2)
    terms = Residual(flux + 2 * engd.grad(u, *axes), box), Residual(engd.div(flux, *axes) - 2 * exact, box)
    problem = Problem(*terms, Residual(u - exact, box.boundary))
    engd.solve(problem, max_iterations=3).save(tmp_path / "half.npz")
    solution = engd.solve(problem, start=engd.load(tmp_path / "half.npz"), tol=1e-6)
    assert solution.success
    assert "a derivative of a polynomial of " in str(solution)
    place = dict.fromkeys("abcd", 0.3)
    assert solution(flux, **place) == pytest.approx([-np.cos(0.6)] * 4, abs=1e-3)
    assert solution(flux[1].diff(axes[0]), **place) == pytest.approx(-2 * solution(u.diff(*axes[:2]), **place))

    judged = engd.solve(problem, start=solution, max_iterations=0)
    assert judged.success
    other = engd.solve(Problem(Residual(flux - 1, box)), start=solution, max_iterations=0)
    assert "derivative" not in str(other)
    assert other(flux, **place) == pytest.approx(solution(flux, **place), abs=1e-2)


def test_grouping_changes_neither_the_start_nor_the_mesh_around_a_hole():
    plate, hole = Box(x=(0, 2), y=(0, 1)), engd.Ball(0.1, x=0.4, y=0.45)
    solid, inlet = plate - hole, plate.face(x=0)
    u = Field(solid)
    terms = Residual(engd.laplacian(u, X, Y) - u**3, solid), Residual(u - Y * (1 - Y), inlet)
    joined = Problem(
        *terms, Residual(u, solid.boundary - inlet - plate.face(x=2)), Residual(u.diff(X), plate.face(x=2))
    )
    walls = (Residual(u, part) for part in (plate.face(y=0), plate.face(y=1), hole.boundary))
    split = Problem(*terms, *walls, Residual(u.diff(X), plate.face(x=2)))
    starts = [engd.solve(problem, max_iterations=0)(u, x=2 * XS, y=0.7) for problem in (joined, split)]
    assert starts[0] == pytest.approx(starts[1], abs=1e-3)
    assert abs(starts[0]).max() < 0.25
    first, second = (engd.solve(problem, tol=1e-5) for problem in (joined, split))
    assert len(first.theta) == len(second.theta)


def test_a_network_gets_as_many_points_with_a_term_for_each_face():
    box = Box(**dict.fromkeys("abcde", (0, 1)))
    u = Field(box)
    inside = Residual(engd.laplacian(u, *box.coordinates) + 1, box)
    faces = [Residual(u, box.face(**{name: end})) for name in "abcde" for end in (0, 1)]
    problems = Problem(inside, Residual(u, box.boundary)), Problem(inside, *faces)
    joined, split = (engd.solve(problem, max_iterations=0)._record.rows for problem in problems)
    assert split == pytest.approx(joined, rel=0.05)


def test_a_fast_nonlinear_wave_is_not_said_to_lack_a_condition():
    strip = Box(x=(0, 1), t=(0, 1))
    u, exact = Field(strip), sin(6 * T + X)

    def operator(w):
        return w.diff(T, T) + 0.01 * (exp(w) - w.diff(X, X))

    starts = (Residual(e, strip.face(t=0)) for e in (u - exact, (u - exact).diff(T)))
    ends = Residual(u - exact, LINE.boundary * Box(t=(0, 1)))
    solution = solved(Residual(operator(u) - operator(exact), strip), *starts, ends)
    assert solution(u, x=XS, t=1) == pytest.approx(sin(6 + XS), abs=1e-9)


def test_leaps_leave_a_cycle():
    assert two_point.by_engd(two_point.draw("system", 18))[0]


def test_a_long_chain_of_cells_is_factored():
    """SciPy's `structural_rank` would take hours on one of this rod's meshes."""
    problem, guesses, *_ = two_point.stated(two_point.draw("elastica", 209))
    assert engd.solve(problem, start=guesses, max_iterations=40).iterations == 40


@pytest.mark.parametrize(("unit", "zero"), [(1, 0), (1e-6, 300)])
def test_a_chain_of_given_length_hangs_in_a_catenary(unit, zero):
    line = Box(x=(-1, 1))
    height = Field(line) / unit - zero
    arc = sqrt(1 + height.diff(X) ** 2)
    ends, length = Residual(height - np.cosh(1), line.boundary), Residual(integral(arc, line) - 2 * np.sinh(1))
    solution = solved(Energy(height * arc, line), ends, length)
    assert solution(height, x=XS) == pytest.approx(np.cosh(XS), abs=1e-10)


def test_a_start_on_points_is_a_start():
    span = Box(t=(0, 30))
    u = Field(span)
    solution = solved(Residual(u.diff(T) - u * (1 - u), span), Residual(u - 1e-3, Points(t=0)))
    assert solution.route == "windows"
    assert solution(u, t=30 * XS) == pytest.approx(1 / (1 + 999 * exp(-30 * XS)), rel=1e-12)


def test_a_later_condition_fixes_a_parameter():
    span = Box(t=(0, 40))
    u, rate = Field(span), Parameter(0.95)
    solution = solved(Residual(u.diff(T) - rate * u, span), Residual(u.at(t=0) - 1), Residual(u.at(t=40) - exp(40)))
    assert solution(rate) == pytest.approx(1, rel=1e-12)
    assert solution(u, t=1) == pytest.approx(np.e, rel=1e-11)


@pytest.mark.parametrize("origin", [0, 1e4])
def test_a_circuit_starts_from_its_capacitor_alone(origin):
    span, t = Box(t=(origin, origin + 50)), T - origin
    a, b = Field(span), Field(span)
    current = (b - a).diff(T)
    laws = current + b - (np.cos(t) + 2 * sin(t)), a - current - (sin(t) - np.cos(t))
    solution = solved(*(Residual(law, span) for law in laws), Residual((b - a).at(t=origin)))
    assert solution.route == "windows"
    assert solution(b, t=origin + 50 * XS) == pytest.approx(2 * sin(50 * XS), abs=1e-9)


def test_a_particle_turns_at_a_thin_barrier():
    span, width = Box(t=(0, 2)), 1e-5
    q = Field(span)
    s = (q - 1) / width
    force = 2 * s / width * exp(-(s**2))
    solution = solved(Residual(q.diff(T, T) - force, span), Residual(q.at(t=0)), Residual(q.diff(T).at(t=0) - 1))
    assert solution(q.diff(T), t=2) == pytest.approx(-1, rel=1e-8)


def test_a_narrow_peak_in_a_conductivity_is_felt():
    width = 1e-3
    u = Field(LINE)
    conductivity = 1 + 100 / (1 + ((u - 0.3) / width) ** 2)
    solution = solved(Residual((conductivity * u.diff(X)).diff(X), LINE), Residual(u - X, LINE.boundary))

    def potential(value):
        return value + 100 * width * np.arctan((value - 0.3) / width)

    middle = brentq(lambda value: 2 * potential(value) - potential(0) - potential(1), 0, 1, xtol=1e-14)
    assert solution(u, x=0.5) == pytest.approx(middle, rel=1e-8)


@pytest.mark.parametrize("near", [-1e4, -1e10])
def test_modes_are_found_from_far_below_the_spectrum(near):
    u, level = Field(LINE), Parameter(0.0)
    string = Problem(Residual(u.diff(X, X) + level * u, LINE), Residual(u, LINE.boundary))
    modes = engd.eigenmodes(string, level, 3, near)
    assert [mode(level) / pi**2 for mode in modes] == pytest.approx([1, 4, 9], rel=1e-11)
