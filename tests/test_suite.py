"""The runner, its files, and the command line."""

import csv
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import engd_np as engd
from engd_np import _deadline, suite
from engd_np._api import session
from engd_np._cli import main
from engd_np._core import loop
from engd_np.suite import _measure
from engd_np.suite._figures import convergence
from engd_np.suite._published import PUBLISHED
from engd_np.suite._summary import Ranking


def broken(objective):
    yield objective.theta0
    raise RuntimeError("<b>no luck</b>")


@pytest.mark.slow
def test_every_problem_is_described_and_measurable(brief_references):
    kinds = {tag for case in suite.problems.values() for tag in case.tags}
    assert kinds >= {"regression", "parametric", "linear", "nonlinear", "energy", "time-dependent", "high-dimensional"}
    assert "neural" in kinds
    for name, case in suite.problems.items():
        solution = case.solve(engd.ENGD(), max_iterations=0)
        assert case.description
        if name not in (
            "allen-cahn",
            "allen-cahn-net",
            "cavity-net",
            "kuramoto-sivashinsky",
        ):  # their references take many seconds
            assert 1e-4 < case.error(solution) < 1e4
        assert not solution.success, case.description


def test_failures_are_recorded_and_text_stays_text(tmp_path):
    methods = {"=1+1": broken, "<i>$x^$_ñ": engd.ENGD()}
    records = suite.run({"@mine": suite.problems["decay"]}, methods, 2, out=tmp_path, max_time=60)
    assert [record["status"] for record in records] == ["failed", "failed", "converged", "converged"]
    assert json.loads((tmp_path / "results.json").read_text())["runs"] == records
    rows = list(csv.DictReader((tmp_path / "results.csv").read_text(encoding="utf-8").splitlines()))
    assert (rows[0]["problem"], rows[0]["method"], rows[2]["method"]) == ("'@mine", "'=1+1", "<i>$x^$_ñ")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;no luck" in page
    assert "<i>" not in page
    assert page.count("<img") == page.count('src="data:image/svg+xml') == 3
    assert r"| &lt;i&gt;\$x^\$\_ñ (adaptive) |" in (tmp_path / "tables.md").read_text(encoding="utf-8")
    latex = (tmp_path / "tables.tex").read_text(encoding="utf-8")
    assert r"\textless{}i\textgreater{}\$x\textasciicircum{}\$\_ñ (adaptive) &" in latex
    stems = ("01-mine", "data-profiles", "performance-profiles")
    assert {path.name for path in (tmp_path / "figures").iterdir()} == {
        f"{stem}.{kind}" for stem in stems for kind in ("pdf", "png", "svg")
    }


def test_a_budget_in_passes_gives_the_same_runs_on_a_slow_machine(monkeypatch):
    def errors():
        records = suite.run(["poisson-2d"], ["engd-fixed", "gd"], 1, max_passes=3000)
        assert [record["status"] for record in records] == ["max_passes", "max_passes"]
        assert all(3000 - 2 * 257 < record["trace"]["passes"][-1] <= 3000 for record in records)
        assert all(record["l2_error"] == record["trace"]["error"][-1] for record in records)
        return [record["l2_error"] for record in records]

    by_engd, by_gd = errors()
    assert by_engd < 1e-3 * by_gd
    for module in (loop, session, _deadline, _measure):
        monkeypatch.setattr(module, "perf_counter", lambda: 1000 * time.perf_counter())
    assert errors() == [by_engd, by_gd]


def test_bench_needs_no_folder_and_passes_replace_a_presets_time(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    arguments = ["bench", "--paper", "--problems", "decay", "--methods", "gd", "--seeds", "1", "--max-passes", "50"]
    assert main(arguments) == 0
    assert "Median relative L2 error" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())
    assert main([*arguments, "--out", "kept"]) == 0
    budget = json.loads((tmp_path / "kept" / "results.json").read_text())["budget"]
    assert (budget["max_time"], budget["max_passes"]) == (None, 50)
    assert "at most\n50 passes" in (tmp_path / "kept" / "report.html").read_text(encoding="utf-8")


def test_a_figure_names_its_problem_and_a_method_keeps_its_colour():
    records = suite.run({"$my_fit": "decay"}, {"gd": "gd", "mine": "lm", "engd-fixed": "engd-fixed"}, 1, max_passes=20)

    def colours(some):
        figure = convergence(Ranking(some), "$my_fit", "passes")
        assert figure.get_suptitle() == "$my_fit"
        (legend,) = figure.legends
        return {text.get_text(): line.get_color() for text, line in zip(legend.texts, legend.get_lines(), strict=True)}

    assert len(set(colours(records).values())) == 3
    assert colours(records[:0:-1]).items() < colours(records).items()


@pytest.mark.slow
def test_an_interrupted_suite_keeps_its_runs_and_resumes(tmp_path):
    calls = []

    def method(objective):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        yield objective.theta0

    with pytest.raises(KeyboardInterrupt):
        suite.run(["rosenbrock"], [method], 4, out=tmp_path)
    assert len((tmp_path / "results.csv").read_text().splitlines()) == 3
    assert [record["seed"] for record in suite.run(["rosenbrock"], [method], 4, out=tmp_path)] == [0, 1, 2, 3]
    assert len(calls) == 5
    with pytest.raises(ValueError, match="another budget"):
        suite.run(["rosenbrock"], [method], 4, out=tmp_path, max_time=2)


@pytest.mark.parametrize("version", [1, 2])
def test_results_of_each_format_version_resume_whole(version, tmp_path):
    sample = shutil.copy(
        Path(__file__).parent / "samples" / f"results-version-{version}.json", tmp_path / "results.json"
    )
    (before,) = json.loads(Path(sample).read_text())["runs"]
    old, new = suite.run(["rosenbrock"], {"engd": broken, "more": "lm"}, 1, out=tmp_path)
    assert json.loads(Path(sample).read_text())["runs"] == [old, new]
    assert before["trace"].items() <= old["trace"].items()
    assert {**before, "trace": None}.items() <= {**old, "trace": None}.items()
    assert (old["version"], new["version"]) == (f"0.{version}.0", engd.__version__)
    assert "rosenbrock" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("damage", [{"runs": None}, {"runs": [{"problem": "beam"}]}, {"budget": None}])
def test_damaged_results_are_named_and_left_alone(damage, tmp_path):
    saved = json.loads((Path(__file__).parent / "samples" / "results-version-1.json").read_text()) | damage
    text = json.dumps({name: value for name, value in saved.items() if value is not None})
    (tmp_path / "results.json").write_text(text)
    with pytest.raises(ValueError, match="is damaged"):
        suite.run(["rosenbrock"], ["gd"], 1, out=tmp_path)
    assert (tmp_path / "results.json").read_text() == text


@pytest.mark.parametrize("arguments", ["bench --help", "--help", "solve decay"])
def test_output_survives_a_narrow_encoding(arguments):
    command, environment = [sys.executable, "-m", "engd_np", *arguments.split()], {"PYTHONIOENCODING": "cp1252"}
    assert subprocess.check_output(command, env=os.environ | environment)


def test_measuring_errors_is_not_charged(monkeypatch):
    from engd_np.suite import _measure

    skipped = []
    monkeypatch.setattr(_measure, "perf_counter", lambda: time.perf_counter() + sum(skipped))
    monkeypatch.setattr(suite.Case, "error", lambda *_: skipped.append(1000) or 1.0)
    (record,) = suite.run(["rosenbrock"], ["gd"], 1, max_iterations=5, max_time=500)
    assert (record["status"], record["iterations"]) == ("max_iterations", 5)
    assert record["seconds"] < 500


def test_poisson_converges_from_the_command_line():
    result = json.loads(subprocess.check_output([sys.executable, "-m", "engd_np", "solve", "poisson-2d", "--json"]))
    assert result["status"] == "converged"
    assert result["l2_error"] < 1e-10
    assert result["iterations"] > 0 < result["seconds"]


@pytest.mark.slow
def test_list_and_bench(tmp_path, capsys, brief_references):
    assert main(["list"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == len(suite.problems) >= 12
    assert main(["bench", "--out", str(tmp_path), "--paper", "--seeds", "1", "--max-iterations", "1"]) == 0
    ranked, adaptive, _ = (table.splitlines() for table in capsys.readouterr().out.split("\n\n"))
    assert ranked[0].split() == ["problem", "gd", "adam", "bfgs", "engd-paper", "engd-fixed"]
    for rows in (ranked, adaptive):
        assert [row.split()[0] for row in rows[1:-1]] == ["poisson-2d", "heat-1d", "ritz-1d", "poisson-5d"]
    assert "not ranked" in adaptive[-1]


def test_pinnacle_stands_beside_its_published_errors(tmp_path, capsys):
    assert main(["bench", "--out", str(tmp_path), "--pinnacle", "--problems", "wave-1d", "--seeds", "1"]) == 0
    header, row = capsys.readouterr().out.splitlines()[:2]
    assert row[header.index("published") :].startswith("9.8e-02")
    assert float(row.split()[1]) < 1e-9
    tagged = {name for name, case in suite.problems.items() if "pinnacle" in case.tags}
    assert tagged == {problem for (problem, _), figure in PUBLISHED.items() if "PINNacle" in figure.source}
    assert len(tagged) == 9
    (mine,) = suite.run({"wave-1d": suite.problems["rosenbrock"]}, ["engd"], 1)
    assert mine["published_error"] is None


def test_own_problems_and_methods_by_name(tmp_path, monkeypatch, capsys):
    (tmp_path / "my_work.py").write_text(
        "import engd_np as engd\nfrom engd_np.suite import Case\n"
        "k = engd.Parameter(1)\nproblem = engd.Problem(engd.Residual(k**2 - 4))\n"
        "case, method = Case(problem, {k: 2}), engd.BFGS()\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, error in (("case", pytest.approx(0, abs=1e-10)), ("problem", None)):
        assert main(["solve", f"my_work:{name}", "--method", "my_work:method", "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["l2_error"] == error


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("solve nothing", "unknown problem 'nothing'"),
        ("solve no_module:problem", "can't import"),
        ("solve os:sep", "not a Case or a Problem"),
        ("solve beam --method newton", "unknown method"),
        ("solve beam --seed -1", "seed must be at least 0"),
        ("solve beam --seed x", "invalid int"),
        ("solve beam --backend tpu", "backend must be"),
        ("bench --max-passes 0", "max_passes must be at least 1"),
        ("bench --out never --jobs 0", "jobs must be at least 1"),
    ],
)
def test_errors_are_one_line(arguments, cause):
    finished = subprocess.run([sys.executable, "-m", "engd_np", *arguments.split()], capture_output=True, text=True)
    assert finished.returncode
    assert not finished.stdout
    (line,) = finished.stderr.splitlines()
    assert cause in line
