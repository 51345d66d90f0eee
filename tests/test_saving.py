import json
import os
import signal
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
import zoo
from zoo import line, x

import engd_np as engd
from engd_np import _resumable
from engd_np._geometry import rules
from engd_np._io import fingerprint
from engd_np._io.atomic import replacing
from engd_np.suite import problems

SAMPLES = Path(__file__).parent / "samples"


def growth(rate=1.0, name="u", hidden=(6,)):
    u = engd.Field(line, hidden=hidden, name=name)
    return engd.Problem(engd.Residual(u.diff(x) - rate * u, line), engd.Residual(u.at(x=0) - 1)), u


@pytest.mark.parametrize(
    ("build", "method", "stops"),
    [
        (zoo.poisson, engd.ENGD(), [0, 7, 10, 24]),
        (zoo.constrained, engd.ENGD(), [10, 23, 40]),
        (zoo.inverse, engd.ENGD(), [15, 30, 45]),
        (zoo.formula, engd.ENGD(), [3, 9]),
        (lambda: problems["predator-prey"].problem, engd.ENGD(), [30, 55, 80, 100]),
        (lambda: problems["cooling-slab"].problem, engd.ENGD(), [2, 35, 70]),
        (lambda: problems["liouville"].problem, engd.ENGD(), [0, 1, 2, 3, 4, 5, 6, 7, 30]),
        *((zoo.poisson, method, [3, 8]) for method in (engd.GD(), engd.Adam(), engd.NGD(), engd.ENGD.paper())),
    ],
)
def test_a_saved_run_resumes_exactly(build, method, stops, tmp_path):
    whole, part, path = engd.solve(build(), method, seed=5, max_iterations=stops[-1]), None, tmp_path / "run.npz"
    for count in np.diff([0, *stops]):
        engd.solve(build(), method, seed=0 if part else 5, max_iterations=count, start=part).save(path)
        part = engd.load(path)
    np.testing.assert_array_equal(part.history["energy"], whole.history["energy"])
    np.testing.assert_array_equal(part.theta, whole.theta)


def test_least_squares_resumes_exactly(tmp_path):
    residual, theta0 = problems["rosenbrock"].problem
    engd.least_squares(residual, theta0, max_iterations=4, checkpoint=tmp_path / "fit")
    resumed = engd.least_squares(residual, theta0, start=engd.load(tmp_path / "fit"))
    np.testing.assert_array_equal(resumed.history["energy"], engd.least_squares(residual, theta0).history["energy"])


def test_a_checkpoint_outlives_a_crash(tmp_path):
    problem, _ = growth()
    with pytest.raises(ZeroDivisionError):
        engd.solve(problem, checkpoint=tmp_path / "run.npz", callback=lambda state: 1 / (state.iteration - 4))
    saved = engd.load(tmp_path / "run.npz")
    assert (saved.status, saved.success) == ("stopped", False)
    np.testing.assert_array_equal(engd.solve(problem, start=saved).theta, engd.solve(problem).theta)


def test_a_loaded_solution_evaluates_with_and_without_its_problem(tmp_path):
    solution = engd.solve(zoo.inverse(), max_iterations=30)
    solution.save(tmp_path / "fit.npz")
    problem = zoo.inverse()
    bare, whole = engd.load(tmp_path / "fit.npz"), engd.load(tmp_path / "fit.npz", problem)
    assert bare("u", x=0.5) == whole(problem._unknowns[0], x=0.5) == solution("u", x=0.5)
    assert (bare("rate"), bare.std("rate"), str(bare)) == (solution("rate"), solution.std("rate"), str(solution))


def test_format_version_1_opens_and_resumes():
    solution = engd.load(SAMPLES / "version-1.npz", zoo.inverse())
    assert solution.iterations == 25
    assert solution("u", x=0.5) == pytest.approx(np.exp(-1) + 0.5, abs=0.01)
    resumed = engd.solve(zoo.inverse(), start=solution)
    assert list(resumed.history["energy"][:26]) == list(solution.history["energy"])
    assert resumed("rate") == pytest.approx(engd.solve(zoo.inverse())("rate"), rel=1e-6)


def test_format_version_1_keeps_deep_networks_and_added_points():
    problem = problems["cooling-slab"].problem
    solution = engd.load(SAMPLES / "version-1-deep.npz", problem)
    assert solution("u", x=0, t=1) == pytest.approx(0.369555718877, rel=1e-2)
    assert engd.solve(problem, start=solution, max_iterations=1).iterations == solution.iterations + 1


def test_format_version_1_keeps_waves():
    case = problems["liouville"]
    solution = engd.load(SAMPLES / "version-1-waves.npz", case.problem)
    assert 1e-11 < case.error(solution) < 1e-3
    resumed = engd.solve(case.problem, start=solution)
    assert resumed.iterations > solution.iterations
    assert case.error(resumed) < 1e-12


@pytest.mark.parametrize(
    "other", [lambda: growth(1.001)[0], lambda: growth(hidden=(7,))[0], lambda: growth(name="v")[0], zoo.poisson]
)
def test_loading_for_another_problem_is_refused(other, tmp_path):
    engd.solve(growth()[0], max_iterations=1).save(tmp_path / "run.npz")
    with pytest.raises(ValueError, match="does not match this problem"):
        engd.load(tmp_path / "run.npz", other())


@pytest.mark.parametrize("name", ["u", None])
def test_warm_starts_match_by_name_or_position(name):
    first = engd.solve(growth(name=name)[0], max_iterations=20)
    problem, u = growth(1.1, name)
    assert engd.solve(problem, start=first, max_iterations=0)(u, x=1) == pytest.approx(np.e, rel=1e-6)
    assert engd.solve(problem, start=first)(u, x=1) == pytest.approx(np.exp(1.1), rel=1e-11)


def test_warm_starts_match_by_object_and_refuse_a_mismatch():
    problem, u = growth(name=None)
    first, rate = engd.solve(problem, max_iterations=20), engd.Parameter(3)
    inverse = engd.Problem(engd.Residual(rate * u - u.diff(x), line), engd.Residual(u - np.exp(2 * x), line.boundary))
    assert engd.solve(inverse, start=first, max_iterations=0)(u, x=1) == first(u, x=1)
    for other in (zoo.poisson(), zoo.inverse(), growth(name=None, hidden=(7,))[0]):
        with pytest.raises(ValueError, match="match"):
            engd.solve(other, start=first)


def test_bad_files_get_clear_errors(tmp_path):
    path, whole = tmp_path / "file.npz", (SAMPLES / "version-1.npz").read_bytes()
    for content in (b"", b"x,y\n1,2\n", whole[:100], whole[:-30], whole[:2000] + b"?" + whole[2001:]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated, damaged or not a solution"):
            engd.load(path)
    np.savez(path, theta=np.ones(3))
    with pytest.raises(ValueError, match="not a solution saved by engd_np"):
        engd.load(path)
    np.savez(path, header=np.array([{"pickled": 1}]))
    with pytest.raises(ValueError, match="not a solution"):
        engd.load(path)
    np.savez(path, header=np.frombuffer(json.dumps({"format": "engd_np solution", "version": 4}).encode(), np.uint8))
    with pytest.raises(ValueError, match="version 4, newer"):
        engd.load(path)
    np.savez(path, header=np.frombuffer(json.dumps({"format": "engd_np solution", "version": 0}).encode(), np.uint8))
    with pytest.raises(ValueError, match="damaged: it claims format version 0"):
        engd.load(path)


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_kill_during_a_save_leaves_the_previous_file(tmp_path):
    path = tmp_path / "run.npz"
    path.write_bytes(whole := (SAMPLES / "version-1.npz").read_bytes())
    code = (
        "import os, sys, numpy, engd_np\n"
        "numpy.savez = lambda file, **_: (file.write(b'half'), file.flush(), os.kill(os.getpid(), 9))\n"
        "engd_np.load(sys.argv[1]).save(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == -signal.SIGKILL
    assert path.read_bytes() == whole
    assert len(list(tmp_path.iterdir())) == 2
    engd.load(path).save(tmp_path / "next.npz")
    assert sorted(one.name for one in tmp_path.iterdir()) == ["next.npz", "run.npz"]


def test_a_save_leaves_the_draft_of_a_living_process(tmp_path):
    solution = engd.load(SAMPLES / "version-1.npz")
    with replacing(tmp_path / "slow") as file:
        solution.save(tmp_path / "quick.npz")
        file.write(b"whole")
    assert (tmp_path / "slow").read_bytes() == b"whole"


@pytest.mark.skipif(os.name != "posix", reason="needs modes")
def test_a_save_keeps_the_mode_and_takes_the_longest_name(tmp_path):
    solution, path = engd.load(SAMPLES / "version-1.npz"), tmp_path / ("n" * 255)
    solution.save(path)
    path.chmod(0o640)
    solution.save(path)
    assert (path.stat().st_mode & 0o777, engd.load(path).iterations) == (0o640, 25)


def test_one_changed_datum_makes_another_problem():
    def mean_of(data):
        return engd.Problem(engd.Residual(engd.Parameter(1, name="mean") - data, engd.Points(x=np.arange(2000))))

    first = engd.solve(mean_of(np.full(2000, 2.0)))
    assert engd.solve(mean_of(2.0 + (np.arange(2000) == 777)), start=first)("mean") == pytest.approx(2.0005, rel=1e-13)


@pytest.mark.usefixtures("brief_references")
def test_identity_rests_on_no_heuristic(tmp_path, monkeypatch):
    engd.solve(zoo.shapes(), max_iterations=1).save(tmp_path / "run.npz")
    monkeypatch.setattr("engd_np._assembly.scaling._POINTS", 30)
    monkeypatch.setattr("engd_np._assembly.points._NODES", (1, 90, 900, 900))
    monkeypatch.setattr(fingerprint, "_PATCHES", 2)
    monkeypatch.setattr(rules, "_shapes", None)
    assert engd.load(tmp_path / "run.npz", zoo.shapes()).iterations == 1
    assert engd.load(SAMPLES / "version-1.npz", zoo.inverse()).iterations == 25


def test_identity_sees_through_the_form_of_an_expression_but_sees_a_narrow_source(tmp_path):
    def heated(source):
        return engd.Problem(engd.Residual(engd.Field(line, hidden=2).diff(x) - source, line))

    engd.solve(heated(1 + x + np.exp(-(((x - 0.31) / 1e-6) ** 2))), max_iterations=0).save(path := tmp_path / "run.npz")
    assert engd.load(path, heated(np.exp(-(((x - 0.31) / 1e-6) ** 2)) + (2 + 2 * x) / 2)).iterations == 0
    with pytest.raises(ValueError, match="coefficients, data or domains differ"):
        engd.load(path, heated(1 + x + np.exp(-(((x - 0.32) / 1e-6) ** 2))))


@pytest.mark.parametrize("build", [zoo.poisson, zoo.constrained, lambda: problems["eigenvalue"].problem])
@pytest.mark.parametrize("change", ["class", "field"])
def test_after_a_private_rename_a_file_opens_whole_and_carries_on(build, change, tmp_path, monkeypatch):
    first = engd.solve(build(), max_iterations=2)
    first.save(tmp_path / "run.npz")
    if change == "class":
        monkeypatch.delitem(_resumable.STATES, "Progress")
    else:
        monkeypatch.setitem(_resumable.STATES, "Progress", namedtuple("Progress", "theta others"))
    saved = engd.load(tmp_path / "run.npz", build())
    monkeypatch.undo()
    assert (str(saved), saved.weights, saved._record.state) == (str(first), first.weights, None)
    energies = engd.solve(build(), start=saved, max_iterations=3).history["energy"]
    assert list(energies[:3]) == list(first.history["energy"])
    assert energies[-1] < energies[2]


def test_resuming_does_not_rest_on_repr(monkeypatch):
    first = engd.solve(zoo.poisson(), max_iterations=3)
    monkeypatch.setattr(engd.ENGD, "__repr__", lambda self: "another text")
    assert engd.solve(zoo.poisson(), start=first, max_iterations=1).iterations == 4
    assert engd.solve(zoo.poisson(), engd.ENGD(step=0.5), start=first, max_iterations=1).iterations == 1


def test_users_names_are_not_taken_for_the_formats(tmp_path):
    box = engd.Box(**{"kind": (0, 1), "npz entry": (0, 2)})
    u, level = engd.Field(box, hidden=2, name="array"), engd.Parameter(1, name="kind")
    readings = engd.Residual(level - [1.0, 2.0, 4.0], engd.Points(x=[0, 1, 2]))
    solution = engd.solve(engd.Problem(engd.Residual(u - level, box), kind=readings))
    solution.save(tmp_path / "run.npz")
    assert engd.load(tmp_path / "run.npz").std("kind") == solution.std(level)
