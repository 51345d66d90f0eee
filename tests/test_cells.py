"""Whole solves on cells, with no options, against true solutions."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.special
from zoo import assert_close, line, x, y

import engd_np as engd
from benchmarks import wider
from benchmarks.scripts.targets import LANGUAGE
from engd_np import (
    Ball,
    Box,
    Energy,
    Field,
    Parameter,
    Points,
    Polygon,
    Problem,
    Residual,
    integral,
    laplacian,
)
from engd_np._backend import HOST
from engd_np.suite import Case, problems

XS = np.linspace(0, 1, 41)
UNIT = Box(x=(0, 1), y=(0, 1))


def edges(solution, axis=0):
    return np.unique(solution._fields.models[0].mesh.boxes[:, axis])


def manufactured(operator, truth, domain):
    u = Field(domain)
    return Problem(Residual(operator(u) - operator(truth), domain), Residual(u - truth, domain.boundary)), u - truth


SMOOTH = {
    "cubic": (lambda u: laplacian(u, x, y) - u**3, np.exp(x) * np.sin(6 * y), UNIT),
    "quasilinear": (lambda u: sum(((1 + u**2) * u.diff(a)).diff(a) for a in (x, y)), np.sin(6 * x) * np.cos(y), UNIT),
    "on a disk": (lambda u: laplacian(u, x, y) + np.exp(u), np.cos(3 * x + y) * y - 1, Ball(0.8, x=0.5, y=0.5)),
}


@pytest.mark.parametrize("name", SMOOTH)
def test_smooth_problems_reach_round_off_in_a_few_iterations(name):
    problem, error = manufactured(*SMOOTH[name])
    solution = engd.solve(problem, tol=0, max_iterations=30)
    assert (solution.status, solution.success) == ("converged", True)
    assert abs(solution(error, x=XS, y=XS[:, None])).max() < 1e-13


def test_three_dimensions():
    cube = Box(x=(0, 1), y=(0, 1), z=(0, 1))
    z = cube.coordinates[2]
    problem, error = manufactured(lambda u: laplacian(u, x, y, z), np.sin(x + y) * np.exp(z * x), cube)
    solution = engd.solve(problem, tol=1e-7)
    assert solution.route == "sparse"
    assert abs(solution(error, x=XS, y=XS[:, None], z=0.3)).max() < 1e-8


def test_the_route_is_that_of_the_steps_taken():
    problem, _ = manufactured(lambda u: laplacian(u, x, y), np.sin(x + y), UNIT)
    on_cells = engd.solve(problem, tol=1e-3)
    undamped = engd.solve(problem, engd.ENGD(damping=0), start=on_cells, max_iterations=1)
    assert (on_cells.route, undamped.route) == ("sparse", "dense")


def test_a_fully_nonlinear_equation_keeps_the_branch_of_its_guess():
    truth = np.exp((x**2 + y**2) / 2)
    problem, error = manufactured(lambda u: u.diff(x, x) * u.diff(y, y) - u.diff(x, y) ** 2, truth, UNIT)
    (u,) = problem._unknowns
    assert engd.solve(problem, max_iterations=0)(abs(u), x=XS, y=0.5).max() < 10  # its scale is sane
    assert abs(engd.solve(problem, start={u: 1 + x**2 + y**2})(error, x=XS, y=0.5)).max() < 1e-13


def bratu(strength, u):
    return Problem(Residual(u.diff(x, x) + strength * np.exp(u), line), Residual(u, line.boundary))


@pytest.mark.parametrize(("guess", "root"), [(0, 1.5171645990507544), (16 * x * (1 - x), 10.938702772122106)])
def test_a_guess_picks_a_branch_of_bratus_problem(guess, root):
    assert root == pytest.approx(2**0.5 * np.cosh(root / 4), rel=1e-14)
    u = Field(line)
    assert engd.solve(bratu(1, u), start={u: guess})(u, x=0.5) == pytest.approx(
        2 * np.log(np.cosh(root / 4)), rel=1e-13
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_fully_nonlinear_equation_needs_no_guess(seed):
    problem, error = manufactured(
        lambda u: u.diff(x, x) * u.diff(y, y) - u.diff(x, y) ** 2, np.exp((x**2 + y**2) / 2), UNIT
    )
    assert abs(engd.solve(problem, seed=seed)(error, x=XS, y=0.5)).max() < 1e-13


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("domain", "start", "expected"),
    [(UNIT, 1, 2 * np.pi**2), (Ball(1, x=0, y=0), 4, scipy.special.jn_zeros(0, 1)[0] ** 2), (line, 80, 9 * np.pi**2)],
)
def test_an_eigenvalue_is_the_one_nearest_to_its_start(domain, start, expected, seed):
    u, level = Field(domain), Parameter(start)
    terms = Residual(laplacian(u, *domain.coordinates) + level * u, domain), Residual(u, domain.boundary)
    solution = engd.solve(Problem(*terms, Residual(integral(u**2, domain) - 1)), seed=seed)
    assert solution(level) == pytest.approx(expected, rel=1e-12)


def layer(u, width):
    return Problem(Residual(width * u.diff(x, x) - u.diff(x), line), Residual(u - x, line.boundary))


def layer_profile(width):
    return (np.exp((x - 1) / width) - np.exp(-1 / width)) / (1 - np.exp(-1 / width))


def mixed_conditions():
    box = Box(x=(-1, 1), y=(0, 1))
    u, truth = Field(box), np.sqrt((np.sqrt(x**2 + y**2) + x) / 2)
    held, free = (Box(x=span, y=(0, 1)).face(y=0) for span in ((-1, 0), (0, 1)))
    walls = Residual(u, held), Residual(u.diff(y), free), Residual(u - truth, box.boundary - box.face(y=0))
    return Case(Problem(Residual(laplacian(u, x, y), box), *walls), {u: truth})


def slanted_corner():
    half = 0.8 * np.pi
    shape = Polygon(x=[0, 1, 1, -1, -1, -1 / np.tan(2 * half)], y=[0, 0, 1, 1, -1, -1])
    angle = np.arctan2(y * np.cos(half) - x * np.sin(half), x * np.cos(half) + y * np.sin(half))
    u, truth = Field(shape), (x**2 + y**2) ** (5 / 16) * np.cos(5 / 8 * angle)
    return Case(Problem(Residual(laplacian(u, x, y), shape), Residual(u - truth, shape.boundary)), {u: truth})


def overlapping_holes():
    """Its cells are cut where a circle crosses a wall, which is known only to some hundred rounding errors."""
    plate = Box(x=(-1, 1), y=(-1, 1)) - Box(x=(-0.1, 0.7), y=(-0.1, 0.7)) - Ball(0.3, x=0.6, y=0.6)
    u, truth = Field(plate), 1 / (1 + 12 * (x**2 + (y + 0.3) ** 2)) + np.sin(3 * x + y)
    robin = Residual(engd.normal_derivative(u - truth, plate.boundary) + u - truth, plate.boundary)
    return Case(Problem(Residual(laplacian(u - truth, x, y), plate), robin), {u: truth})


def nonlinear_layer():
    u, truth, inside = Field(line), np.tanh(x / 2e-5), 1e-4 * x
    problem = Problem(Residual(1e-5 * u.diff(x, x) + u * u.diff(x), line), Residual(u - truth, line.boundary))
    return Case(problem, {u.at(x=inside): truth.at(x=inside)})


def periodic():
    u, truth = Field(UNIT), np.exp(np.sin(2 * np.pi * x)) * np.cos(y)
    walls = [Residual(u - truth, UNIT.face(y=end)) for end in (0, 1)]
    joints = [Residual(e.at(x=0) - e.at(x=1), Box(y=(0, 1))) for e in (u, u.diff(x))]
    return Case(Problem(Residual(laplacian(u - truth, x, y), UNIT), *walls, *joints), {u: truth})


def pure_neumann():
    u, truth = Field(line), np.tanh(100 * (x - 0.5))
    terms = Residual((u - truth).diff(x, x), line), Residual((u - truth).diff(x), line.boundary)
    return Case(Problem(*terms, Residual(integral(u, line))), {u: truth})


def beam_with_a_partial_load():
    w = Field(line)
    ends = [Residual(e, line.boundary) for e in (w, w.diff(x, x))]
    return Case(Problem(Residual(w.diff(x, x, x, x) - np.where(x < 0.5, 1, 0), line), *ends), {w.at(x=0.5): 5 / 768})


def energy_on_a_disk():
    disk = Ball(1, x=0, y=0)
    u = Field(disk)
    energy = Energy((u.diff(x) ** 2 + u.diff(y) ** 2 + u**2) / 2, disk)
    return Case(Problem(energy, Residual(u - 1, disk.boundary)), {u.at(x=0, y=0): 1 / scipy.special.i0(1)})


def waves_on_a_disk():
    disk = Ball(1, x=0, y=0)
    u, truth = Field(disk), scipy.special.y0(20 * np.sqrt((x - 1.5) ** 2 + y**2))
    return Case(Problem(Residual(laplacian(u, x, y) + 400 * u, disk), Residual(u - truth, disk.boundary)), {u: truth})


def heated_cavity():
    """De Vahl Davis (1983) gives a Nusselt number of 1.118 at Ra = 1000."""
    u, v, p, heat = (Field(UNIT) for _ in range(4))

    def transport(e, diffusivity):
        return u * e.diff(x) + v * e.diff(y) - diffusivity * laplacian(e, x, y)

    inner = transport(u, 0.71) + p.diff(x), transport(v, 0.71) + p.diff(y) - 710 * heat, transport(heat, 1)
    problem = Problem(
        *(Residual(e, UNIT) for e in (*inner, u.diff(x) + v.diff(y))),
        *(Residual(e, UNIT.boundary) for e in (u, v)),
        *(Residual(heat - 1 + end, UNIT.face(x=end)) for end in (0, 1)),
        *(Residual(heat.diff(y), UNIT.face(y=end)) for end in (0, 1)),
        Residual(p.at(x=0.5, y=0.5)),
    )
    return Case(problem, {integral(-heat.diff(x), UNIT.face(x=0)): 1.118})


@pytest.mark.parametrize(
    ("build", "tol", "bound"),
    [
        (mixed_conditions, 1e-8, 1e-7),
        (slanted_corner, 1e-5, 1e-5),
        (overlapping_holes, 1e-7, 1e-7),
        (nonlinear_layer, 1e-12, 1e-12),
        (periodic, 1e-9, 1e-9),
        (pure_neumann, 1e-12, 1e-10),
        (beam_with_a_partial_load, 1e-12, 1e-12),
        (energy_on_a_disk, 1e-9, 1e-9),
        (waves_on_a_disk, 1e-8, 1e-8),
        (heated_cavity, 1e-4, 5e-4),
    ],
)
def test_other_problems_of_these_kinds(build, tol, bound):
    solution = (case := build()).solve(engd.ENGD(), tol=tol)
    assert (solution.route, solution.success) == ("sparse", True)
    assert case.error(solution) < bound


@pytest.mark.parametrize(("length", "size", "zero"), [(1e-6, 1e9, 0), (3e4, 1e-7, 0), (1, 1, 293)])
def test_a_layer_in_other_units(length, size, zero):
    u = Field(span := Box(x=(0, length)))
    ends = Residual(u - zero - size * x / length, span.boundary)
    solution = engd.solve(Problem(Residual(1e-5 * length * u.diff(x, x) - u.diff(x), span), ends))
    depths = np.geomspace(1e-7, 1, 30)
    assert_close((solution(u, x=length * (1 - depths)) - zero) / size, np.exp(-depths / 1e-5), 1e-9)


def test_only_the_coordinate_that_needs_it_is_refined():
    problem, error = manufactured(lambda u: laplacian(u, x, y), np.tanh(30 * (x - 0.4)) * np.cos(y), UNIT)
    solution = engd.solve(problem, tol=1e-8)
    assert len(edges(solution, 0)) > 4 > len(edges(solution, 1))
    assert abs(solution(error, x=XS, y=XS[:, None])).max() < 1e-8


@pytest.mark.parametrize(
    "source",
    [np.exp(-(((x - 0.317) / 1e-4) ** 2)) / (1e-4 * np.pi**0.5), np.where(abs(x - 0.317) < 1e-6, 5e5, 0)],
    ids=["peak", "step"],
)
def test_a_narrow_source_is_found(source):
    u = Field(line)
    solution = engd.solve(Problem(Residual(u.diff(x, x) + source, line), Residual(u, line.boundary)))
    assert solution.success
    assert solution(u, x=0.8) == pytest.approx(0.317 * 0.2, rel=1e-10)


def test_a_source_that_is_only_rounding_is_not_chased():
    problem, _ = manufactured(lambda u: laplacian(u, x, y) + np.exp(u), np.log(8 / (1 + x**2 + y**2) ** 2), UNIT)
    assert "1 cell of" in str(engd.solve(problem, max_iterations=1))


def test_a_fit_through_a_layer_has_the_standard_error_of_its_closed_form():
    sensors, u, width = Points(x=np.linspace(0.9, 1, 40)), Field(line), Parameter(0.05, positive=True)
    data = np.exp(np.linspace(-10, 0, 40)) + 0.01 * np.random.default_rng(0).normal(size=40)
    fit = engd.solve(Problem(*layer(u, width)._terms.values(), Residual(u - data, sensors)))
    closed = engd.solve(Problem(Residual(layer_profile(width) - data, sensors)))
    assert (fit.route, fit.success) == ("sparse", True)
    assert fit(width) == pytest.approx(closed(width), rel=1e-9)
    assert fit.std(width) == pytest.approx(closed.std(width), rel=1e-9)


@pytest.mark.parametrize(
    ("domain", "options", "words"),
    [
        (line, {}, "u: 1 cell of degree 24"),
        (line, {"hidden": (7, 5)}, "u: a 1-7-5-1 tanh network"),
        (line, {"activation": "sin"}, "u: a 1-20-1 sin network"),
        (Box(**dict.fromkeys("wxyz", (0, 1))), {}, "u: a polynomial of 9 terms"),
    ],
)
def test_a_solution_names_its_model(domain, options, words):
    u = Field(domain, name="u", **options)
    assert words in str(engd.solve(Problem(Residual(u - x, domain)), max_iterations=1))


@pytest.mark.parametrize("stop", [1, 6, 14])
def test_a_run_resumes_exactly_during_continuation_and_refinement(stop, tmp_path):
    problem = problems["outflow"].problem
    engd.solve(problem, max_iterations=stop).save(tmp_path / "run.npz")
    resumed, whole = engd.solve(problem, start=engd.load(tmp_path / "run.npz")), engd.solve(problem)
    assert whole.iterations > stop
    np.testing.assert_array_equal(resumed.theta, whole.theta)
    assert pickle.loads(pickle.dumps(resumed))("u", x=0.3) == whole("u", x=0.3)


def test_an_easier_stage_is_no_success():
    assert not engd.solve(problems["outflow"].problem, max_iterations=6).success


def test_a_warm_start_keeps_its_cells():
    u = Field(line)
    first = engd.solve(layer(u, 2e-6))
    warm, cold = (engd.solve(layer(u, 1e-6), start=start) for start in (first, None))
    assert warm.iterations < cold.iterations / 2
    assert set(edges(first)) <= set(edges(warm))
    assert abs(warm(u - layer_profile(1e-6), x=1 - 1e-5 * XS)).max() < 1e-13


def test_cells_start_a_fit_other_methods_a_network_and_another_domain():
    u, strength = Field(line, name="u"), Parameter(0.5)
    first = engd.solve(bratu(1, u))
    readings = Residual(u - first(u, x=XS), Points(x=XS))
    fit = engd.solve(Problem(*bratu(strength, u)._terms.values(), readings), start=first)
    assert fit(strength) == pytest.approx(1, rel=1e-13)
    for method in (engd.GD(), engd.NGD(), engd.ENGD(step=0.5), engd.ENGD.paper()):
        energies = engd.solve(bratu(2, u), method, start=first, max_iterations=8).history["energy"]
        assert energies[-1] < energies[0]
    network = engd.solve(bratu(1, Field(line, hidden=(9,), name="u")), start=first, max_iterations=0)
    assert "1-9-1" in str(network)
    assert_close(network("u", x=XS), first(u, x=XS), 1e-3)
    wider = Field(span := Box(x=(0, 2**0.5)), name="u")
    problem = Problem(Residual(wider.diff(x, x) + np.exp(wider) / 2, span), Residual(wider, span.boundary))
    assert_close(engd.solve(problem, start=first)("u", x=2**0.5 * XS), first(u, x=XS), 1e-13)


def test_refinement_stops_at_the_memory_and_says_so(monkeypatch):
    monkeypatch.setattr(HOST, "free_memory", lambda: 2**26)
    solution = engd.solve((case := problems["corner"]).problem)
    assert "would not fit in memory" in solution.message
    assert 1e-8 < case.error(solution) < 1e-2


def test_a_first_mesh_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr(HOST, "free_memory", lambda: 2**26)
    with pytest.raises(MemoryError, match="of memory"):
        engd.solve(problems["many-waves"].problem)


def test_the_plot_outlines_the_cells():
    solution = engd.solve(layer(u := Field(line), 1e-3))
    assert [mark.get_xdata()[0] for mark in solution.plot(u, cells=True).lines[1:]] == list(edges(solution))
    solution = engd.solve(problems["corner"].problem, tol=1e-3)
    outlines = solution.plot("u", cells=True).collections[1].get_segments()
    assert sum(np.ptp(corners, axis=0).prod() for corners in outlines) == pytest.approx(3)
    assert max(mark.get_xdata()[0] for mark in solution.plot("u", y=1.5, cells=True).lines[1:]) == 1
    named = engd.solve(
        Problem(Residual((v := Field(box := Box(x=(0, 1), cells=(0, 1)), hidden=3)) - x, box)), max_iterations=1
    )
    with pytest.raises(TypeError, match=r"plot\(u.at\(cells="):
        named.plot(v, cells=0.5)
    assert named.plot(v.at(cells=0.5)).get_xlabel() == "x"
    with pytest.raises(ValueError, match="needs a field on cells"):
        named.plot(v, cells=True)
    plt.close("all")


def test_a_quadratic_energy_on_a_cut_cell_takes_few_factorisations():
    triangle = Polygon(x=[-1, 1, 0], y=[0, 0, 3**0.5])
    u = Field(triangle)
    density = (u.diff(x) ** 2 + u.diff(y) ** 2) / 2 - u * np.cos(9 * x)
    rough = engd.solve(Problem(Energy(density, triangle), Residual(u, triangle.boundary)), tol=1e-3)
    assert rough.success and rough.iterations <= 12


@pytest.mark.slow
@pytest.mark.parametrize("as_energy", [False, True])
def test_cooks_membrane_has_its_published_deflection(as_energy):
    (solution,), (miss, _) = wider.cook(0, as_energy)
    assert solution.success and miss < LANGUAGE["cook"].error


@pytest.mark.slow
def test_a_ball_in_space_gets_one_cell_of_total_degree(tmp_path):
    ball = Ball(1, x=0, y=0, z=0)
    z = ball.coordinates[2]
    problem, miss = manufactured(lambda u: laplacian(u, x, y, z), np.exp(x) * np.sin(y + z), ball)
    solution = engd.solve(problem, tol=1e-6)
    assert solution.success and solution.theta.size == scipy.special.comb(14 + 3, 3)
    solution.save(tmp_path / "ball.npz")
    points = ball._rule(200, np.random.default_rng(0)).points
    assert abs(engd.load(tmp_path / "ball.npz", problem)(miss, **points)).max() < 1e-10
