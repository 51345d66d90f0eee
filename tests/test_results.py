"""Exported meshes, extremes, labelled arrays, pictures and a notebook's tables."""

import runpy
from functools import cache
from itertools import combinations
from math import factorial
from pathlib import Path
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import meshio
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import engd_np as engd
from engd_np import Ball, Box, Energy, Field, Parameter, Polygon, Problem, Residual, grad, laplacian, tensor

LINE, SQUARE, CUBE = Box(x=(0, 1)), Box(x=(0, 1), y=(0, 1)), Box(x=(0, 1), y=(0, 1), z=(0, 1))
SPAN = Box(t=(0, 1))
x, y, z = CUBE.coordinates
(t,) = SPAN.coordinates
AWKWARD = 'é $\\q$ <b a="1">&'


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


def any_solution_on(domain):
    """Return a field and a solution that has it. Expressions in the coordinates are shown on its domain."""
    u = Field(domain, hidden=(2,), name="u")
    return u, engd.solve(Problem(Residual(u, domain, points=30)), engd.GD(), max_iterations=0)


@cache
def outflow():
    u = Field(LINE, name="u")
    return u, engd.solve(Problem(Residual(u.diff(x) - 1e-8 * u.diff(x, x) - 1, LINE), Residual(u, LINE.boundary)))


@cache
def cooling_plate():
    """A plate with a hole, on which u is exp(−2t)·sin(x)·cos(y)."""
    plate = SQUARE - Ball(0.2, x=0.4, y=0.5)
    u, truth = Field(plate * SPAN, name=AWKWARD), np.exp(-2 * t) * np.sin(x) * np.cos(y)
    problem = Problem(
        Residual(u.diff(t) - laplacian(u, x, y), plate * SPAN),
        Residual(u - truth, plate.boundary * SPAN),
        Residual(u - truth, plate * SPAN.face(t=0)),
    )
    return u, engd.solve(problem, tol=1e-6)


def measures(points, corners):
    edges = points[corners[:, 1:]] - points[corners[:, :1]]
    return np.sqrt(np.linalg.det(edges @ edges.transpose(0, 2, 1)).clip(0)) / factorial(edges.shape[1])


def rim_of(corners):
    """Return the facets that only one simplex has. A hanging node would add to them."""
    size = corners.shape[1]
    facets = np.sort(corners)[:, list(combinations(range(size), size - 1))].reshape(-1, size - 1)
    _, firsts, counts = np.unique(facets @ (corners.max() + 1) ** np.arange(size - 1), True, return_counts=True)
    assert counts.max() <= 2
    return facets[firsts[counts == 1]]


def interpolation_error(mesh, name, exact):
    """Return the largest error at the centroids."""
    corners = mesh.cells[0].data
    return np.nanmax(abs(mesh.point_data[name][corners].mean(axis=1) - exact(*mesh.points[corners].mean(axis=1).T)))


LENS = 2 * np.pi / 3 - 3**0.5 / 2
SHAPES = {
    "holes": (SQUARE - Ball(0.2, x=0.3, y=0.4) - Ball(1e-4, x=0.8, y=0.8), 1 - 0.04 * np.pi, 4 + 0.4002 * np.pi),
    "slanted": (Polygon(x=[0, 4, 4, 2, 0], y=[0, 0, 3, 1.5, 3]), 9, 15),
    "lens": (Ball(1, x=0, y=0) & Ball(1, x=1, y=0), LENS, 4 * np.pi / 3),
    "crescent": (Ball(1, x=0, y=0) - Ball(1, x=0.6, y=0.8), np.pi - LENS, 2 * np.pi),
    "cusp": (Ball(1, x=0, y=0) - Ball(0.5, x=0.5, y=0), 0.75 * np.pi, 3 * np.pi),
    "far-off": (Ball(1e-3, x=1e3, y=-50), 1e-6 * np.pi, 2e-3 * np.pi),
    "ball": (Ball(1, x=0, y=0, z=0), 4 * np.pi / 3, 4 * np.pi),
    "bitten": (Ball(1, x=0, y=0, z=0) - Ball(1, x=0.6, y=0, z=0.8), 11 * np.pi / 12, 4 * np.pi),
    "drilled": (
        (CUBE | Box(x=(1, 2), y=(0, 1), z=(0, 0.3))) - Ball(0.2, x=0.5, y=0.5) * Box(z=(-1, 2)),
        1.3 - 0.04 * np.pi,
        8.6 + 0.32 * np.pi,
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_mesh_conforms_and_has_the_true_boundary(shape):
    domain, volume, area = SHAPES[shape]
    dimension = len(domain.coordinates)
    u, solution = any_solution_on(domain)
    solution.export("shape.vtu")
    mesh = meshio.read("shape.vtu")
    corners, points = mesh.cells[0].data, mesh.points[:, :dimension]

    tolerance = 5e-4 if dimension == 2 else 1e-2
    assert measures(points, corners).sum() == pytest.approx(volume, rel=tolerance)
    assert measures(points, rim_of(corners)).sum() == pytest.approx(area, rel=tolerance)
    assert np.linalg.det(points[corners[:, 1:]] - points[corners[:, :1]]).min() >= 0
    is_tip = (points[:, 0] == 1) & (shape == "cusp")
    exact = solution(u, **dict(zip("xyz", points[~is_tip].T, strict=False)))
    assert np.isfinite(mesh.point_data["u"]).all()
    assert np.allclose(mesh.point_data["u"][~is_tip], exact, rtol=1e-12, atol=1e-14)


def test_the_points_of_a_rim_are_on_the_true_boundary():
    any_solution_on(SHAPES["crescent"][0])[1].export("shape.vtu")
    mesh = meshio.read("shape.vtu")
    across, up, _ = mesh.points[np.unique(rim_of(mesh.cells[0].data))].T
    misses = abs(np.hypot(across, up) - 1), abs(np.hypot(across - 0.6, up - 0.8) - 1)
    assert np.minimum(*misses).max() < 1e-13
    assert (np.maximum(*misses) < 1e-13).sum() == 2


def test_a_mesh_follows_a_layer_on_a_line():
    u, solution = outflow()
    solution.export("layer.vtu")
    mesh = meshio.read("layer.vtu")
    assert interpolation_error(mesh, "u", lambda at, *_: at - np.exp((at - 1) / 1e-8)) < 2e-3
    assert len(mesh.points) < 1000
    assert ((1 - solution.plot(u).lines[0].get_xdata()) < 3e-8).sum() > 20


def test_a_mesh_follows_a_layer_in_the_plane_with_thin_triangles():
    u = Field(SQUARE, name="u")
    truth = np.exp(-x / 1e-6) * (1 + y**2) + x
    solution = engd.solve(Problem(Residual(u - truth, SQUARE)), tol=1e-6)
    solution.export("layer.vtu")
    mesh = meshio.read("layer.vtu")
    assert interpolation_error(mesh, "u", lambda a, b, _: np.exp(-a / 1e-6) * (1 + b**2) + a) < 4e-3
    assert measures(mesh.points, rim_of(mesh.cells[0].data)).sum() == pytest.approx(4)
    assert len(mesh.points) < 20_000


def test_fields_on_two_domains_share_a_mesh():
    left, right = Box(x=(0, 0.3)), Box(x=(0.3, 1))
    a, b = Field(left, name="a"), Field(right, name="b")
    solution = engd.solve(Problem(Residual(a - x, left), Residual(b - 2 * x, right)))
    solution.export("both.vtu", a=a, b="b", joined=np.where(x < 0.3, a, b))
    mesh = meshio.read("both.vtu")
    at = mesh.points[:, 0]
    assert mesh.point_data["joined"] == pytest.approx(np.where(at < 0.3, at, 2 * at))
    assert np.isnan(mesh.point_data["a"][at > 0.301]).all()
    assert solution.maximum(np.where(x < 0.3, a, b)) == (pytest.approx(2), {"x": 1})


def test_a_field_on_a_circle_has_a_mesh_of_segments():
    circle = Ball(2, x=0, y=0).boundary
    _, solution = any_solution_on(circle)
    solution.export("circle.vtu")
    mesh = meshio.read("circle.vtu")
    assert measures(mesh.points, mesh.cells_dict["line"]).sum() == pytest.approx(4 * np.pi, rel=1e-3)
    assert solution.maximum(3 * x + 4 * y)[0] == pytest.approx(10, rel=1e-12)


def test_a_slice_stays_in_its_place_and_tensors_suit_a_viewer():
    _, solution = any_solution_on(Ball(1, x=0, y=0, z=0))
    solution.export("slice.vtu", y=0.6, pair=tensor([x, z]), matrix=tensor([[x, 1], [2, z]]), wave=x + 1j * y)
    mesh = meshio.read("slice.vtu")
    across, along, up = mesh.points.T
    assert (along == 0.6).all()
    assert measures(mesh.points, mesh.cells_dict["triangle"]).sum() == pytest.approx(0.64 * np.pi, rel=5e-4)
    assert (mesh.point_data["pair"] == np.column_stack([across, up, 0 * up])).all()
    assert mesh.point_data["matrix"][5].tolist() == [across[5], 1, 0, 2, up[5], 0, 0, 0, 0]
    assert (mesh.point_data["wave.real"] + 1j * mesh.point_data["wave.imag"] == across + 0.6j).all()


def test_an_evolution_is_a_series_in_any_folder_and_under_any_name():
    _, solution = cooling_plate()
    Path("far").mkdir()
    solution.export("far/plate.xdmf", t=[0, 0.25, 1])
    assert sorted(path.as_posix() for path in Path().rglob("*.*")) == ["far/plate.h5", "far/plate.xdmf"]
    with meshio.xdmf.TimeSeriesReader("far/plate.xdmf") as reader:
        points, cells = reader.read_points_cells()
        frames = [reader.read_data(frame) for frame in range(reader.num_steps)]
    assert measures(points, cells[0].data).sum() == pytest.approx(1 - 0.04 * np.pi, rel=1e-4)
    assert [time for time, *_ in frames] == [0, 0.25, 1]
    for time, arrays, _ in frames:
        assert arrays[AWKWARD] == pytest.approx(
            np.exp(-2 * time) * np.sin(points[:, 0]) * np.cos(points[:, 1]), abs=1e-6
        )

    for name in ("state.vtu", "far/state.xdmf", "far/state.xdmf"):
        solution.export(name, t=1)
        assert list(meshio.read(name).point_data) == [AWKWARD]

    Path("measured.h5").write_text("a day's work")
    with pytest.raises(ValueError, match="would overwrite"):
        solution.export("measured.xdmf")


def test_a_series_ends_where_its_windows_do():
    u = Field(LINE * SPAN, name="u")
    equation = Residual(u.diff(t) - u.diff(x, x) - np.sin(60 * t), LINE * SPAN)
    conditions = Residual(u, LINE.boundary * SPAN), Residual(u.at(t=0), LINE)
    engd.solve(Problem(equation, *conditions), max_iterations=3).export("part.xdmf")
    with meshio.xdmf.TimeSeriesReader("part.xdmf") as reader:
        reader.read_points_cells()
        time, arrays, _ = reader.read_data(reader.num_steps - 1)
    assert 0 < time < 1
    assert np.isfinite(arrays["u"]).all()


@pytest.mark.slow
def test_pyvista_reads_a_bracket_and_an_evolution():
    pyvista = pytest.importorskip("pyvista")
    names = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "drilled_bracket.py"))
    solution = names["solution"]
    solution.export("bracket.vtu")
    bracket = pyvista.read("bracket.vtu")
    assert bracket.volume == pytest.approx(40_000 - 250 * np.pi, rel=2e-4)
    assert (meshio.read("bracket.vtu").point_data["u"] == bracket["u"]).all()
    places = np.random.default_rng(0).uniform(0, [60, 40, 50], (3000, 3))
    exact = solution(names["u"], **dict(zip("xyz", places.T, strict=True)))
    probed = pyvista.PolyData(places).sample(bracket)
    is_inside = np.isfinite(exact[:, 0])
    assert (probed["vtkValidPointMask"] != is_inside).sum() <= 1
    assert abs(probed["u"] - exact)[is_inside].max() < 2e-3 * np.nanmax(abs(exact))

    cooling_plate()[1].export("plate.xdmf")
    reader = pyvista.get_reader("plate.xdmf")
    reader.set_active_time_value(0.5)
    plate = reader.read()[0]
    assert plate[AWKWARD] == pytest.approx(np.sin(plate.points[:, 0]) * np.cos(plate.points[:, 1]) / np.e, abs=1e-6)


def test_a_loaded_solution_keeps_the_holes_of_a_shapely_polygon():
    frame = Polygon.from_shapely(shapely.box(0, 0, 3, 2) - shapely.box(1, 0.5, 2, 1.5))
    any_solution_on(frame)[1].save("frame.npz")
    assert np.isnan(engd.load("frame.npz")("u", x=[0.5, 1.5], y=1)).tolist() == [False, True]


def test_a_loaded_solution_keeps_its_domain():
    cooling_plate()[1].save("plate.npz")
    loaded = engd.load("plate.npz")
    loaded.export("plate.vtu", t=0.5)
    mesh = meshio.read("plate.vtu")
    assert measures(mesh.points, mesh.cells[0].data).sum() == pytest.approx(1 - 0.04 * np.pi, rel=1e-4)
    assert np.isnan(loaded(AWKWARD, x=0.4, y=0.5, t=0))
    with pytest.warns(UserWarning, match="doesn't hold the shape"):
        engd.load(Path(__file__).parent / "samples" / "version-2" / "deep.npz").maximum("u")


@pytest.mark.parametrize(
    ("path", "given", "words"),
    [
        ("a.csv", {}, "writes .vtu"),
        ("nowhere/a.vtu", {"t": 0}, "folder that exists"),
        ("a.vtu", {"t": [0, 1]}, "a series needs .xdmf"),
        ("a.xdmf", {"t": [0, 2]}, "t=2 is outside"),
        ("a.vtu", {"t": 2}, "no values at t=2"),
        ("a.vtu", {"s": 2}, "no coordinate 's'"),
        ("a.vtu", {"t": 0, "x": 0, "y": 0}, "one to three free coordinates"),
        ("a.vtu", {"u": "v"}, "not an unknown"),
    ],
)
def test_a_bad_export_says_why_and_leaves_the_earlier_file(path, given, words):
    Path("a.vtu").write_text("earlier")
    with pytest.raises(ValueError, match=words):
        cooling_plate()[1].export(path, **given)
    assert [(file.name, file.read_text()) for file in Path().iterdir()] == [("a.vtu", "earlier")]


def test_the_greatest_stress_at_a_hole_has_six_digits():
    """Kirsch's plate, pulled along a slanted direction. The stress is 3 where the hole's rim runs that way."""
    angle, hole, outline = 0.4, Ball(1, x=0, y=0), Box(x=(-3, 3), y=(-3, 3))
    plate = outline - hole
    along, squared = x * np.cos(angle) + y * np.sin(angle), x**2 + y**2
    airy = (squared - np.log(squared) - (squared - 1) ** 2 / squared**2 * (2 * along**2 - squared)) / 4
    kirsch = tensor([[airy.diff(y, y), -airy.diff(x, y)], [-airy.diff(x, y), airy.diff(x, x)]])

    u = Field(plate, shape=(2,))
    strain = (grad(u, x, y) + grad(u, x, y).T) / 2
    stress = strain + 0.4 * strain.trace() * tensor(np.eye(2))
    rim = outline.boundary
    pulled = Problem(Energy((stress @ strain).trace() / 2, plate), Energy(-(kirsch @ engd.normal(rim)) @ u, rim))
    principal = stress.trace() / 2 + np.hypot((stress[0, 0] - stress[1, 1]) / 2, stress[0, 1])
    value, place = engd.solve(pulled).maximum(principal)
    assert value == pytest.approx(3, rel=1e-6)
    assert np.hypot(place["x"], place["y"]) == pytest.approx(1, abs=1e-9)
    assert np.arctan2(place["y"], place["x"]) % np.pi == pytest.approx(angle + np.pi / 2, abs=1e-4)


def test_an_extreme_in_a_thin_layer():
    u, solution = outflow()
    value, place = solution.maximum(u)
    assert value == pytest.approx(1 - 1e-8 * (1 + np.log(1e8)), abs=1e-13)
    assert 1 - place["x"] == pytest.approx(1e-8 * np.log(1e8), rel=1e-3)
    assert solution.minimum(u.diff(x)) == (pytest.approx(1 - 1e8), {"x": 1})


def test_the_highest_of_many_peaks_that_are_nearly_alike():
    span = Box(t=(0, 600 * np.pi))
    u = Field(span)
    solution = engd.solve(
        Problem(Residual(u.diff(t, t) + u, span), Residual(u.at(t=0)), Residual(u.diff(t).at(t=0) - 1))
    )
    summit = 200.5 * np.pi
    value, place = solution.maximum(u - 1e-10 * (t - summit) ** 2)
    assert value == pytest.approx(1, abs=1e-11)
    assert place["t"] == pytest.approx(summit, abs=1e-5)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.lists(st.floats(-1, 1), min_size=6, max_size=6), st.sampled_from([2, 3, 6]))
def test_the_nearest_point_of_a_ball(target, dimension):
    names = [f"x{axis}" for axis in range(dimension)]
    ball, target = Ball(1, **dict.fromkeys(names, 0)), 1.5 * np.array(target[:dimension])
    _, solution = any_solution_on(ball)
    value, place = solution.minimum(sum((axis - at) ** 2 for axis, at in zip(ball.coordinates, target, strict=True)))
    nearest = target / max(1, np.linalg.norm(target))
    assert value == pytest.approx(((nearest - target) ** 2).sum(), abs=1e-9)
    assert [place[name] for name in names] == pytest.approx(nearest, abs=1e-4)


@pytest.mark.parametrize(
    ("domain", "expression", "value", "place"),
    [
        (SHAPES["slanted"][0], -((x - 1.9) ** 2) - (y - 2.825) ** 2, -1, {"x": 1.3, "y": 2.025}),
        (SHAPES["lens"][0], y + 0.1 * x, 3**0.5 / 2 + 0.05, {"x": 0.5, "y": 3**0.5 / 2}),
        (SQUARE, -1e4 * (x - 0.7 * y - 0.1) ** 2 - (y - 0.613) ** 2, 0, {"x": 0.5291, "y": 0.613}),
        (SQUARE, -abs(x - 0.123) - abs(y - 0.456), 0, {"x": 0.123, "y": 0.456}),
        (SQUARE, np.where(engd.inside(Ball(0.1, x=0.3, y=0.3)), 3 * x + 4 * y, 0), 2.6, {"x": 0.36, "y": 0.38}),
        (Ball(1, x=0, y=0, z=0), 3 * x + 4 * z, 5, {"x": 0.6, "y": 0, "z": 0.8}),
        (CUBE * SPAN, np.sin(3 * x) + y - (z - 0.3) ** 2 - t, 2, {"x": np.pi / 6, "y": 1, "z": 0.3, "t": 0}),
    ],
    ids=["edge", "crease", "ridge", "kink", "region", "shadow", "four"],
)
def test_an_extreme_at_an_awkward_place(domain, expression, value, place):
    found = any_solution_on(domain)[1].maximum(expression)
    assert found == (pytest.approx(value, abs=1e-9), pytest.approx(place, abs=1e-5))


def test_a_place_has_the_fixed_coordinates_too():
    u, solution = cooling_plate()
    value, place = solution.maximum(u, t=0.5)
    assert (value, place) == (pytest.approx(np.sin(1) / np.e), pytest.approx({"x": 1, "y": 0, "t": 0.5}, abs=1e-3))
    assert solution(u, **place) == pytest.approx(value, rel=1e-14)
    assert solution.minimum(engd.integral(u.at(y=0), LINE))[1] == {"t": 1}
    with pytest.raises(TypeError, match="one real value"):
        solution.maximum(grad(u, x, y))


def test_an_infinite_extreme_gets_a_warning():
    shape = Polygon(x=[-1, 1, 1, 0, 0, -1], y=[-1, -1, 0, 0, 1, 1])
    u = Field(shape)
    solution = engd.solve(Problem(Residual(laplacian(u, x, y) + 1, shape), Residual(u, shape.boundary)), tol=1e-4)
    with pytest.warns(UserWarning, match="may be infinite"):
        _, place = solution.maximum(u.diff(x) ** 2 + u.diff(y) ** 2)
    assert place == pytest.approx({"x": 0, "y": 0}, abs=1e-6)


def test_an_extreme_on_all_of_space_may_lie_beyond_the_widths():
    line = engd.Gaussian(x=(0, 1))
    u = Field(line)
    solution = engd.solve(Problem(Residual(u.diff(x, x) - u + np.exp(-((x - 5) ** 2)), line)))
    assert solution.maximum(u)[1]["x"] == pytest.approx(5, abs=1e-5)


def test_a_dataset_has_each_expression_over_its_own_coordinates():
    u, solution = cooling_plate()
    across = np.linspace(0, 1, 6)
    data = solution.to_xarray({"u": u, "flux": grad(u, x, y), "edge": u.at(x=1, y=0)}, t=[0, 1], x=across, y=0.5)
    assert {name: array.dims for name, array in data.items()} == {
        "u": ("t", "x"),
        "flux": ("t", "x", "flux_component"),
        "edge": ("t",),
    }
    assert data["flux"].sel(t=1, x=1).values == pytest.approx(solution(grad(u, x, y), t=1, x=1, y=0.5))
    assert data["u"].isnull().values[0].tolist() == [False, False, True, False, False, False]
    assert float(data["y"]) == 0.5
    assert solution.to_xarray(t=0)[AWKWARD].shape == (101, 101)
    with pytest.raises(ValueError, match="a number or a vector"):
        solution.to_xarray(u, x=np.ones((2, 2)))


def test_a_dataset_has_parameters_and_refuses_a_grid_that_cannot_fit():
    root = Parameter(1.0, name="root")
    assert float(engd.solve(Problem(Residual(root**2 - 4))).to_xarray()["root"]) == pytest.approx(2)
    with pytest.raises(MemoryError, match="doesn't fit"):
        any_solution_on(Box(**{f"x{axis}": (0, 1) for axis in range(8)}))[1].to_xarray()


def test_a_vector_has_streamlines_or_arrows_in_the_plane_of_its_slice():
    _, solution = any_solution_on(Box(x=(-1, 1), y=(-1, 1), z=(-1, 1)))
    whirl = tensor([-z, 5, x])
    lines = solution.plot(whirl, y=0).collections[1].get_segments()
    radii = [np.hypot(*line.T) for line in lines]
    assert len(lines) > 10
    assert max(map(np.ptp, radii)) < 0.02

    arrows = solution.plot(whirl, y=0, arrows=True).collections[1]
    assert np.allclose([arrows.U, arrows.V], [-arrows.Y, arrows.X])
    assert [line.get_ydata()[-1] for line in solution.plot(whirl, y=0, z=0.5).lines] == [-0.5, 5, 1]
    with pytest.raises(ValueError, match="arrows need a vector"):
        solution.plot(x + z, y=0, arrows=True)


def test_a_solid_shows_its_surface():
    _, solution = any_solution_on(Ball(1, x=0, y=0, z=0))
    axes = solution.plot(z + 1e-9 * x * y)
    axes.figure.canvas.draw()
    assert axes.name == "3d"
    assert axes.figure.axes[1].get_ylim() == pytest.approx((-1, 1), abs=0.02)
    with pytest.raises(ValueError, match="projection='3d'"):
        solution.plot(x * y * z, ax=plt.subplots()[1])


@pytest.mark.parametrize("fixed", [{}, {"y": 0.5}], ids=["map", "curve"])
def test_an_animation_has_a_frame_for_each_time_on_one_scale(fixed):
    u, solution = cooling_plate()
    _, axes = plt.subplots()
    solution.animate(u, ax=axes, t=[0, 0.5, 1], **fixed).save("plate.gif", writer="pillow")
    with Image.open("plate.gif") as film:
        assert film.n_frames == 3
    assert axes.get_title().endswith("t = 1")
    (shown,) = axes.lines if fixed else axes.collections
    peak = np.sin(1) * np.cos(fixed.get("y", 0))
    assert np.nanmax(shown.get_ydata() if fixed else shown.get_array()) == pytest.approx(peak / np.e**2, rel=1e-5)
    assert (axes.get_ylim() if fixed else shown.get_clim())[1] == pytest.approx(peak, rel=0.06)
    with pytest.raises(ValueError, match="needs a time"):
        outflow()[1].animate("u")


def test_names_stay_text_in_plots_and_in_a_notebook():
    u, rate = Field(LINE, shape=2, name=AWKWARD), Parameter(1.0, name="a: <i> = b")
    terms = {"<script>  x": Residual(u - tensor([x, rate]), LINE), "rate": Residual(rate - 2)}
    solution = engd.solve(Problem(**terms))
    axes = solution.plot(u)
    axes.figure.canvas.draw()  # as a formula, the name would raise here
    assert axes.get_ylabel() == AWKWARD

    table = ElementTree.fromstring(solution._repr_html_())
    rows = {row[0].text: row[1].text for row in table.iter("tr")}
    assert {element.tag for element in table.iter()} == {"table", "caption", "tr", "th", "td"}
    assert (rows["success"], rows["a: <i> = b"], rows["message"]) == ("True", "2", solution.message)
    assert rows["<script>  x[0]"].startswith("rms residual")
    assert "cell" in rows[f"{AWKWARD}[0], {AWKWARD}[1]"]
