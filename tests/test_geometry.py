import numpy as np
import pytest
import shapely
import shapely.affinity
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ellipe, ellipeinc

import engd_np as engd
from engd_np import Ball, Box, Ellipsoid, Polygon

pi = np.pi
square, time, disk = Box(x=(0, 1), y=(0, 1)), Box(t=(0, 3)), Ball(2, x=1, y=-1)
ell = Polygon(x=[0, 1, 1, 0.5, 0.5, 0], y=[0, 0, 0.5, 0.5, 1, 1])
hole = Ball(0.125, x=0.25, y=0.5)
cube = Box(x=(0, 1), y=(0, 1), z=(0, 2))
ellipse, around = Ellipsoid((2, 1), x=1, y=-1), 8 * ellipe(0.75)
lens = 2 * pi / 3 - 3**0.5 / 2
islands = shapely.box(0, 0, 3, 2).difference(shapely.box(1, 1, 2, 1.5)) | shapely.Polygon([(4, 0), (4, 3), (8, 0)])
spheroid, skin = Ellipsoid((1, 1, 2), x=0, y=0, z=0), 2 * pi + 8 * pi**2 / 27**0.5

# Each with its volume, its surface, and the accuracy of its rules.
SOLIDS = {
    "interval": (Box(x=(1, 4)), 3, 2, 1e-13),
    "two intervals": (Box(x=(1, 4)) - Ball(0.5, x=2), 2, 4, 1e-11),
    "box": (cube, 2, 10, 1e-13),
    "disk": (disk, 4 * pi, 4 * pi, 1e-13),
    "annulus": (disk - Ball(1, x=1, y=-1), 3 * pi, 6 * pi, 1e-13),
    "ball": (Ball(2, x=0, y=1, z=0), 32 * pi / 3, 16 * pi, 1e-13),
    "polygon": (ell, 0.75, 4, 1e-13),
    "clockwise closed polygon": (Polygon(x=[0, 0, 4, 0], y=[0, 3, 0, 0]), 6, 12, 1e-13),
    "hole": (ell - hole, 0.75 - pi / 64, 4 + pi / 4, 1e-12),
    "two holes": (square - hole - Ball(0.1, y=0.7, x=0.7), 1 - pi / 64 - pi / 100, 4 + pi / 4 + pi / 5, 1e-9),
    "bitten corner": (square - Ball(0.5, x=0, y=0), 1 - pi / 16, 3 + pi / 4, 1e-11),
    "shared edges": (square - Box(x=(0.5, 1), y=(0.5, 1)), 0.75, 4, 1e-11),
    "half disk": (disk - Box(x=(-2, 4), y=(-4, -1)), 2 * pi, 2 * pi + 4, 1e-11),
    "cavity": (cube - Ball(0.3, x=0.5, y=0.5, z=1), 2 - 0.036 * pi, 10 + 0.36 * pi, 1e-11),
    "ellipse": (ellipse, 2 * pi, around, 1e-13),
    "elliptic ring": (ellipse - Ellipsoid((1, 0.5), x=1, y=-1), 1.5 * pi, 1.5 * around, 1e-13),
    "elliptic hole": (disk - Ellipsoid((0.5, 1), y=-1, x=1.5), 3.5 * pi, 4 * pi + around / 2, 1e-11),
    "quarter ellipse": (ellipse & Box(x=(1, 9), y=(-1, 9)), pi / 2, 3 + around / 4, 1e-11),
    "crossed ellipses": (
        ellipse & Ellipsoid((1, 2), x=1, y=-1),
        8 * np.arctan(0.5),
        16 * ellipeinc(np.arctan(0.5), 0.75),
        1e-11,
    ),
    "lens": (Ball(1, x=0, y=0) & Ball(1, x=1, y=0), lens, 4 * pi / 3, 1e-11),
    "two disks": (Ball(1, x=0, y=0) | Ball(1, y=1, x=0), 2 * pi - lens, 8 * pi / 3, 1e-11),
    "stadium": (square | Ball(0.5, x=0, y=0.5) | Ball(0.5, x=1, y=0.5), 1 + pi / 4, 2 + pi, 1e-11),
    "boxes that touch": (square | Box(x=(1, 2), y=(0, 0.5)), 1.5, 6, 1e-11),
    "boxes that overlap": (square | Box(x=(0.5, 2), y=(0, 1)), 2, 6, 1e-11),
    "one within the other": ((hole | square) & square & Ball(9, x=0, y=0), 1, 4, 1e-11),
    "apart": (square | Ball(1, x=5, y=0), 1 + pi, 4 + 2 * pi, 1e-11),
    "a hole in a union": ((square | Box(x=(1, 2), y=(0, 1))) - Ball(0.25, x=1, y=0.5), 2 - pi / 16, 6 + pi / 2, 1e-11),
    "joined intervals": ((Box(x=(0, 2)) | Box(x=(1, 3)) | Box(x=(5, 7))) & Box(x=(1, 6)), 3, 4, 1e-11),
    "shapely": (Polygon.from_shapely(islands), 11.5, 25, 1e-13),
    "spheroid": (spheroid, 8 * pi / 3, skin, 1e-12),
    "half spheroid": (spheroid & Box(x=(0, 2), y=(-2, 2), z=(-3, 3)), 4 * pi / 3, skin / 2 + 2 * pi, 1e-8),
    "spheroidal cavity": (Ball(3, x=0, y=0, z=0) - spheroid, 100 * pi / 3, 36 * pi + skin, 1e-8),
    "a tee": (cube | Box(x=(-1, 2), y=(0, 1), z=(1, 2)), 4, 18, 1e-13),
    "a block": (cube & Box(x=(0.5, 2), y=(-1, 1), z=(1, 3)), 0.5, 4, 1e-13),
    "two balls": (Ball(1, x=0, y=0, z=0) | Ball(1, x=1, y=0, z=0), 9 * pi / 4, 6 * pi, 1e-8),
    "a lens in space": (Ball(1, x=0, y=0, z=0) & Ball(1, x=0, y=0, z=1), 5 * pi / 12, 2 * pi, 1e-8),
    "5-ball": (Ball(1, **dict.fromkeys("abcde", 0)), 8 * pi**2 / 15, 8 * pi**2 / 3, 1e-2),
}


@pytest.fixture(scope="module")
def value():
    return engd.solve(engd.Problem(engd.Residual(engd.Parameter(1) - 1)))


@pytest.mark.filterwarnings("ignore:.*only scattered points")
@pytest.mark.parametrize("name", SOLIDS)
def test_measures_and_the_divergence_theorem(name, value):
    solid, volume, surface, accuracy = SOLIDS[name]
    assert value(engd.integral(1, solid)) == pytest.approx(volume, rel=accuracy)
    assert value(engd.integral(1, solid.boundary)) == pytest.approx(surface, rel=accuracy)
    potential = sum(np.exp(axis / (2 + index)) for index, axis in enumerate(solid.coordinates))
    flux = value(engd.integral(engd.normal_derivative(potential, solid.boundary), solid.boundary))
    source = value(engd.integral(engd.laplacian(potential, *solid.coordinates), solid))
    assert flux == pytest.approx(source, rel=20 * accuracy)


@given(st.lists(st.floats(0.3, 1), min_size=3, max_size=12), st.floats(-1e3, 1e3))
def test_any_star_has_the_shoelace_area(radii, shift):
    angles = 0.1 + 2 * pi * np.arange(len(radii)) / len(radii)
    x, y = radii * np.cos(angles), radii * np.sin(angles)
    rule = Polygon(x=x + shift, y=y)._rule(300, np.random.default_rng(0))
    assert rule.measure.sum() == pytest.approx((x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2, rel=1e-11)


def test_parts_and_products(value):
    for domain, measure in (
        (disk * time, 12 * pi),
        (disk.boundary * time, 12 * pi),
        (disk * time.face(t=0), 4 * pi),
        (time.face(t=3), 1),
        (square.boundary - square.face(x=0), 3),
        (ell.boundary - ell.edge(2) - ell.edge(-1), 2.5),
        ((ell - hole).boundary - hole.boundary, 4),
        (cube.boundary - cube.face(z=2), 9),
        (square.boundary - Ball(0.25, x=0, y=0), 3.5),
        (square.boundary & Ball(0.25, x=0, y=0), 0.5),
        (square.face(x=0) | square.face(y=1) | (square.face(x=0) & Ball(0.3, x=0, y=0)), 2),
        (disk & disk.boundary, 4 * pi),
        ((disk.boundary - Ball(1, x=0.25, y=0.5)) & disk, 4 * pi - 4 * np.arccos((4 + 2.8125 - 1) / (4 * 2.8125**0.5))),
        (ellipse.boundary & Box(x=(1, 3), y=(-2, 0)), around / 2),
        ((ellipse.boundary & Box(x=(1, 3), y=(-1, 0))) * time, 0.75 * around),
        (cube.boundary & Box(x=(-1, 2), y=(-1, 2), z=(1, 3)), 5),
    ):
        assert value(engd.integral(1, domain)) == pytest.approx(measure, rel=1e-12), domain


def test_a_polygon_of_many_vertices_has_its_measures_and_normals(value):
    angles = 2 * pi * np.arange(1000) / 1000
    polygon = Polygon(x=np.cos(angles), y=np.sin(angles))
    area, (x, y) = 500 * np.sin(2 * pi / 1000), polygon.coordinates
    flux = engd.normal_derivative(x**2 + y**2, polygon.boundary)
    assert value(engd.integral(1, polygon)) == pytest.approx(area, rel=1e-12)
    assert value(engd.integral(flux, polygon.boundary)) == pytest.approx(4 * area, rel=1e-13)
    assert [value(n, x=0.5, y=0.1) for n in engd.normal(square.boundary)] == [0, -1]  # off it, the nearest face's


def test_normals_point_out_of_the_chosen_domain(value):
    at = engd.Points(x=0.375, y=0.5, t=1)
    assert [value(n, at)[0] for n in engd.normal(hole.boundary)] == [1, 0]
    assert [value(n, at)[0] for n in engd.normal(hole.boundary * time, of=ell - hole)] == [-1, 0, 0]
    assert [value(n) for n in engd.normal(square.face(x=1), of=Box(x=(1, 2), y=(0, 1)))] == [-1, 0]


@pytest.mark.parametrize(
    "domain",
    [
        square,
        square.boundary,
        cube,
        cube.boundary,
        ell - hole,
        disk * time,
        Box(**dict.fromkeys("abcde", (0, 1))).boundary,
    ],
    ids=repr,
)
def test_counts_are_approximate_totals(domain):
    rule = domain._rule(900, np.random.default_rng(0))
    assert len(rule) == pytest.approx(900, rel=0.1)
    assert rule.mean.sum() == pytest.approx(1)
    assert domain._inside(rule.points).all()


def test_residuals_average_face_by_face_and_avoid_corners():
    rule = Box(x=(0, 1), t=(0, 1000)).boundary._rule(40, np.random.default_rng(0))
    on_side, on_end = np.isin(rule.points["x"], [0, 1]), np.isin(rule.points["t"], [0, 1000])
    assert rule.mean[on_side].sum() == pytest.approx(0.5)
    assert not (on_side & on_end).any()


@pytest.mark.parametrize(
    ("message", "mistake"),
    [
        ("crosses itself", lambda: Polygon(x=[0, 1, 1, 0], y=[0, 1, 0, 1])),
        ("three vertices", lambda: Polygon(x=[0, 1], y=[0, 1])),
        ("edges 0 to 5", lambda: ell.edge(6)),
        ("nothing to take away", lambda: square - Ball(1, x=5, y=5)),
        ("nothing is left", lambda: hole - square),
        ("different coordinates", lambda: square * time - hole),
        ("too thin", lambda: square - square.boundary),
        ("share a coordinate", lambda: square * disk),
        ("has no normal", lambda: engd.normal(square)),
        ("does not bound", lambda: engd.normal(hole.boundary, of=square)),
    ],
)
def test_bad_shapes(message, mistake):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_normals_survive_a_cut(value):
    _, y = square.coordinates
    for part, flux in (
        (ellipse.boundary & Box(x=(1, 9), y=(-9, 9)), [2, 0]),
        (ellipse.boundary - Box(x=(-9, 9), y=(-1, 9)), [0, -4]),
        ((square - hole).boundary & Box(x=(0.25, 0.5), y=(0.1, 0.9)), [-0.25, 0]),
        (square.face(x=0) | square.face(y=1), [-1, 1]),
    ):
        assert value(engd.integral(engd.tensor(engd.normal(part)), part)) == pytest.approx(flux, abs=1e-12), part
    assert value(engd.tensor(engd.normal(ellipse.boundary)).diff(y)[1], x=3, y=-1) == pytest.approx(2)  # a/b²


@given(*[st.floats(0.3, 1.5)] * 4, st.floats(0.01, 0.5), st.floats(0.01, 0.3))
def test_a_union_and_an_intersection_add_up(value, a, b, c, d, right, up):
    one, other = Ellipsoid((a, b), x=0, y=0), Ellipsoid((c, d), x=right * a, y=up * b)
    union, common = (value(engd.integral(1, own)) for own in (one | other, one & other))
    assert union + common == pytest.approx(pi * (a * b + c * d), rel=1e-11)
    unit = shapely.Point(0, 0).buffer(1, 512)
    first, second = (
        shapely.affinity.affine_transform(unit, own) for own in ([a, 0, 0, b, 0, 0], [c, 0, 0, d, right * a, up * b])
    )
    assert common == pytest.approx((first & second).area, rel=1e-5)


@pytest.mark.parametrize(
    "name", ["ellipse", "lens", "stadium", "apart", "shapely", "crossed ellipses", "joined intervals", "a tee"]
)
def test_a_problem_on_each_shape_is_solved_and_saved(name, tmp_path):
    solid = SOLIDS[name][0]
    u, exact = engd.Field(solid, name="u"), np.exp(sum(solid.coordinates) / 4)
    equation = engd.Residual(engd.laplacian(u - exact, *solid.coordinates), solid)
    robin = engd.Residual(u - exact + engd.normal_derivative(u - exact, solid.boundary), solid.boundary)
    solution = engd.solve(problem := engd.Problem(equation, robin), tol=1e-9)
    points = engd.Points(**solid._rule(100, np.random.default_rng(0), "random").points)
    assert solution.success and abs(solution(u / exact - 1, points)).max() < 1e-9
    solution.save(tmp_path / "u.npz")
    assert (engd.load(tmp_path / "u.npz", problem)(u, points) == solution(u, points)).all()


@pytest.mark.parametrize(
    ("message", "mistake"),
    [
        ("nothing in common", lambda: square & Ball(1, x=5, y=0)),
        ("nothing in common", lambda: square & Box(x=(1, 2), y=(0, 1))),
        ("nothing in common", lambda: square.boundary & hole),
        ("differ in dimension", lambda: square | disk.boundary),
        ("is a solid", lambda: square.boundary & disk.boundary),
        ("different coordinates", lambda: square | time),
        ("Points can't", lambda: time & engd.Points(t=1)),
        ("2 semi-axes.*not 3", lambda: Ellipsoid((1, 2), x=0, y=0, z=0)),
        ("must be positive", lambda: Ellipsoid((1, 0), x=0, y=0)),
        ("Polygon or MultiPolygon", lambda: Polygon.from_shapely(shapely.LineString([(0, 0), (1, 1)]))),
        ("Polygon or MultiPolygon", lambda: Polygon.from_shapely([(0, 0), (1, 0), (0, 1)])),
        ("empty", lambda: Polygon.from_shapely(shapely.Polygon())),
        ("crosses itself", lambda: Polygon.from_shapely(shapely.Polygon([(0, 0), (1, 1), (1, 0), (0, 1)]))),
    ],
)
def test_a_bad_shape_names_its_cause(message, mistake):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake()


def test_cuts_with_many_curved_surfaces_and_their_products(value):
    solid = Box(x=(0, 1), y=(0, 1), z=(0, 1))
    for centre in ((0.3, 0.3, 0.3), (0.7, 0.4, 0.3), (0.4, 0.7, 0.6)):
        solid = solid - Ball(0.15, **dict(zip("xyz", centre, strict=True)))
    assert value(engd.integral(1, solid)) == pytest.approx(1 - 4 * pi * 0.15**3, rel=1e-9)
    bitten = Box(x=(0, 1), y=(0, 1), z=(0, 1)) - Ball(0.6, x=0, y=0, z=0)
    assert value(engd.integral(1, bitten * time)) == pytest.approx(3 * (1 - pi * 0.6**3 / 6), rel=1e-9)
