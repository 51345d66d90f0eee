"""Imports point one way, and a model, a method or a form of A is one class and one line."""

import ast
import re
import subprocess
import sys
from dataclasses import dataclass
from graphlib import TopologicalSorter
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg
import splines
import zoo
from zoo import assert_close, line, x

import engd_np as engd
from engd_np._core import Method, Step, energy_gram, gradient
from engd_np._core.direction import engd_direction
from engd_np._linalg import Form, assemble, choice
from engd_np._models import MODELS
from engd_np._resumable import resumable
from engd_np._steady import spaces

ROOT = Path(engd.__file__).parent
FILES = {".".join(path.relative_to(ROOT.parent).with_suffix("").parts): path for path in ROOT.rglob("*.py")}
LAYERS = """_backend _core _autodiff _geometry _models _language _features _linalg _sparse _methods _assembly _io
_evidence _functions _adaptivity _networks _cells _elements _time _paths _scattered _modes _steady _inverse _surrogates
_results _api suite _cli"""


def imports(module):
    """Of our own modules, those inside functions included."""
    for node in ast.walk(ast.parse(FILES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level:
            source = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            for alias in node.names:
                options = f"{source}.{alias.name}", f"{source}.{alias.name}.__init__", source, f"{source}.__init__"
                yield next(option for option in options if option in FILES)


def packages_used_by(package):
    return {used.split(".")[1] for module in FILES if module.split(".")[1] == package for used in imports(module)}


def test_there_is_no_import_circle():
    assert len(list(TopologicalSorter({module: set(imports(module)) for module in FILES}).static_order())) == len(FILES)


@pytest.mark.parametrize("package", LAYERS.split())
def test_imports_point_down(package):
    assert not packages_used_by(package) & set(LAYERS.partition(package)[2].split())


def test_the_guide_names_only_files_that_exist():
    guide = (Path(__file__).parents[1] / "docs" / "development.md").read_text(encoding="utf-8")
    named = set(re.findall(r"`(_[a-z_]+/[a-z_0-9]+\.py)`", guide))
    assert len(named) > 30
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_step_rules_see_only_the_core():
    plumbing = {"_backend", "_checks", "_counting", "_resumable"}
    assert packages_used_by("_methods") <= {"_methods", "_core", *plumbing}
    assert packages_used_by("_core") <= {"_core", "_backend", "_resumable"}
    rules = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "_methods").glob("*.py"))
    assert not any(word in rules for word in ("communicator", ".route", ".layout"))


def test_the_core_is_short():
    """It is measured in calls and operations, so that explanations and line breaks are free."""
    trees = [tree for module, tree in nodes_by_module().items() if module.startswith("engd_np._core.")]
    kinds = ast.Call | ast.BinOp | ast.Compare | ast.BoolOp | ast.Subscript
    assert 100 < sum(isinstance(node, kinds) for tree in trees for node in ast.walk(tree)) <= 240


def nodes_by_module():
    return {name: ast.parse(path.read_text(encoding="utf-8")) for name, path in FILES.items() if "suite" not in name}


def test_each_constant_has_a_use():
    trees = [ast.parse(path.read_text(encoding="utf-8")) for path in FILES.values()]
    statements = [statement for tree in trees for statement in tree.body if isinstance(statement, ast.Assign)]
    names = [node for statement in statements for node in ast.walk(statement.targets[0]) if isinstance(node, ast.Name)]
    constants = {name.id for name in names if name.id.isupper()}
    every_name = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name)]
    assert len(constants) > 100
    assert constants - {name.id for name in every_name if isinstance(name.ctx, ast.Load)} == set()


def test_no_code_asks_which_kind_of_model_it_has():
    for module in nodes_by_module().keys() - {"engd_np.__main__"}:
        if module.split(".")[1] in ("_models", "_networks", "_cells", "_time"):
            import_module(module.removesuffix(".__init__"))
    kinds = {"Model", "MeshModel", "Network", *(model.__name__ for model in MODELS.values())}
    asking = [
        module
        for module, tree in nodes_by_module().items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "isinstance"
        if kinds & {name.id for name in ast.walk(node.args[1]) if isinstance(name, ast.Name)}
    ]
    assert {"Cells", "Windows", "Formula", "Number", "Shallow"} <= kinds
    assert asking == ["engd_np._networks.network"]  # where training picks out its own


def loaded_by(program):
    """Return the modules of the package that a program loads in a new process."""
    listing = "import sys; print(*(name for name in sys.modules if name.startswith('engd_np.')))"
    source = f"import engd_np as engd\n{program}\n{listing}"
    return subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=True).stdout.split()


ON_A_LINE = "line = engd.Box(x=(0, 1)); (x,) = line.coordinates; u = engd.Field(line); R = engd.Residual\n"


@pytest.mark.parametrize(
    ("program", "needed", "needless"),
    [
        ("", [], ["_"]),
        (
            "assert engd.least_squares(lambda p: p - 1, [0.0]).success",
            ["_core"],
            ["_language", "_geometry", "_assembly", "_sparse", "_networks", "_cells", "_time", "_modes"],
        ),
        (
            ON_A_LINE + "assert engd.solve(engd.Problem(R(u.diff(x, x) - 1, line), R(u, line.boundary))).success",
            ["_cells"],
            ["_networks", "_time.marching", "_modes", "_functions"],
        ),
        (
            ON_A_LINE + "assert engd.solve(engd.Problem(R(u.diff(x) + u, line), R(u.at(x=0) - 1))).success",
            ["_time.marching"],
            ["_networks", "_modes", "_steady.engine"],
        ),
    ],
    ids=["import", "least_squares", "cells", "time"],
)
def test_a_subject_is_loaded_only_when_it_is_needed(program, needed, needless):
    loaded = [name.removeprefix("engd_np.") for name in loaded_by(program)]
    assert set(needed) <= set(loaded)
    assert not [name for name in loaded if name.startswith(tuple(needless))]


def test_every_public_name_can_be_found():
    assert set(engd.__all__) <= set(dir(engd))
    assert all(getattr(engd, name).__name__ == name for name in engd.__all__)


def test_objectives_are_frozen():
    for view in (engd.objective(zoo.poisson()), engd.objective(np.sum, lambda theta: theta**2, [1.0])):
        with pytest.raises(AttributeError):
            view._objective.theta0 = 0 * view.theta0


def test_the_cores_formulas_are_those_of_the_manual():
    view = engd.objective(zoo.poisson((2,)))
    objective, rows = view._objective, view.tangents(view.theta0)
    linear = objective.linearise(objective.evaluate(view.theta0))
    slope = gradient(linear, linear.residual, linear.remainder)
    gram = energy_gram([rows[:30].T, rows[30:].T], rows.shape[1], objective.backend)
    assert_close(slope, zoo.central_difference(view.energy, view.theta0), 1e-9)
    assert_close(np.triu(gram), np.triu(rows.T @ rows), 1e-14)
    assert_close(engd_direction(gram, slope, objective.backend), np.linalg.lstsq(rows, -linear.residual)[0], 1e-10)


@pytest.fixture
def on_splines(monkeypatch):
    monkeypatch.setattr(spaces, "SPACES", [splines.open_on_splines, *spaces.SPACES])


def bratu():
    """Return Bratu's problem, its field, and its solution as a function."""
    u, steepness = engd.Field(line, name="u"), 1.5
    load = steepness**2 / (2 * np.cosh(steepness / 4) ** 2)
    problem = engd.Problem(engd.Residual(u.diff(x, x) + load * np.exp(u), line), engd.Residual(u, line.boundary))
    return problem, u, lambda at: -2 * np.log(np.cosh((at - 0.5) * steepness / 2) / np.cosh(steepness / 4))


@pytest.mark.usefixtures("on_splines")
def test_a_new_kind_of_model_is_solved_on_and_judged():
    problem, u, exact = bratu()
    solution, places = engd.solve(problem), np.linspace(0, 1, 1001)
    error = np.linalg.norm(solution(u, x=places) - exact(places)) / np.linalg.norm(exact(places))
    assert solution.success and "splines of degree 5" in str(solution)
    assert 1e-12 < error < 1e-7
    assert solution.error() == pytest.approx(error, rel=0.2)


@pytest.mark.usefixtures("on_splines")
def test_a_new_kind_of_model_is_saved_and_resumed(tmp_path):
    problem, u, _ = bratu()
    engd.solve(problem, max_iterations=1).save(tmp_path / "run.npz")
    resumed = engd.solve(problem, start=engd.load(tmp_path / "run.npz"))
    np.testing.assert_array_equal(resumed.theta, engd.solve(problem).theta)
    resumed.save(tmp_path / "run.npz")
    assert engd.load(tmp_path / "run.npz")("u", x=0.3) == resumed(u, x=0.3)


def test_a_new_kind_of_model_starts_another_kind(monkeypatch):
    problem, u, exact = bratu()
    with monkeypatch.context() as patch:
        patch.setattr(spaces, "SPACES", [splines.open_on_splines])
        on_splines = engd.solve(problem)
    on_cells = engd.solve(problem, start={u: exact(x)}, max_iterations=0)
    from_splines = engd.solve(engd.Problem(*problem._terms.values()), engd.ENGD(step=1), start=on_splines)
    assert "cell" in str(on_cells) and on_cells(u, x=0.3) == pytest.approx(exact(0.3), rel=1e-13)
    assert from_splines(u, x=0.3) == pytest.approx(exact(0.3), rel=1e-7)


@resumable
class HeavyBallState(NamedTuple):
    velocity: np.ndarray


@dataclass(frozen=True)
class HeavyBall(Method):
    def _steps(self, objective, point, state, tol):
        while True:
            state = HeavyBallState((0.9 * state.velocity if state else 0) - 1e-3 * point.gradient())
            yield Step(point := objective.evaluate(point.theta + state.velocity), state)


def test_a_new_method(tmp_path):
    engd.solve(zoo.poisson(), HeavyBall(), max_iterations=4).save(tmp_path / "run.npz")
    resumed = engd.solve(zoo.poisson(), HeavyBall(), max_iterations=4, start=engd.load(tmp_path / "run.npz"))
    np.testing.assert_array_equal(resumed.theta, engd.solve(zoo.poisson(), HeavyBall(), max_iterations=8).theta)
    assert resumed.energy < resumed.history["energy"][0]


class ByLU(Form):
    name = "lu"
    suits = staticmethod(lambda objective, square: not square)
    floats = staticmethod(lambda objective: objective.rows)

    def factor(self, damping):
        rows = scipy.sparse.csr_array(assemble(list(self.point.blocks()), self.layout, self.backend))
        factor = scipy.sparse.linalg.splu(scipy.sparse.csc_array(rows @ rows.T + scipy.sparse.diags_array(damping**2)))
        return SimpleNamespace(solve=lambda residual, remainder: -factor.solve(gradient(self, residual, remainder)))


def test_a_new_form(monkeypatch):
    dense = engd.solve(zoo.constrained(), max_iterations=3)
    monkeypatch.setattr(choice, "FORMS", [ByLU, *choice.FORMS])
    own = engd.solve(zoo.constrained(), max_iterations=3)
    assert (dense.route, own.route) == ("dense", "lu")
    assert_close(own.theta, dense.theta, 1e-10)
