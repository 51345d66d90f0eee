"""Released programs run, and released files open whole."""

import hashlib
import json
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from released.cases import CASES, values

import engd_np as engd
from engd_np._cli import _parser

PROGRAMS, SAMPLES = Path(__file__).parent / "released" / "programs", Path(__file__).parent / "samples"
FOLDERS = sorted(path.parent for path in SAMPLES.glob("*/values.json"))
each_folder = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
EXPECTED = {folder: json.loads((folder / "values.json").read_text(encoding="utf-8")) for folder in FOLDERS}
IN_THEIR_OWN_WAY = {"mode", "windows-checkpoint"}
"""A search doesn't resume, and a march's energy rises with each window."""
PUT_TOGETHER_AGAIN = {"materials", "first-order", "knobs", "conductivity"}
"""Their θ is worked out from the saved state, so its last bits depend on the processor."""


def each_sample(names):
    pairs = [(folder, name) for folder in FOLDERS for name in names if name in EXPECTED[folder]]
    return pytest.mark.parametrize(("folder", "name"), pairs, ids=lambda value: getattr(value, "name", value))


def test_what_was_released_is_unchanged():
    """A new release adds its files to the list: `sha256sum samples/new/* >> released/SHA256SUMS`, in `tests`."""
    tests = SAMPLES.parent
    lines = (tests / "released" / "SHA256SUMS").read_text(encoding="utf-8").splitlines()
    listed = {name: digest for digest, name in map(str.split, lines)}
    files = [path for path in (*SAMPLES.rglob("*"), *PROGRAMS.glob("0*")) if path.is_file()]
    found = {path.relative_to(tests).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
    assert found == listed


def as_parameter(program):
    """The examples and the README take long. The quick tests run today's examples, and a manual like the last one."""
    is_slow = program.stem.startswith(("0.2_example", "0.2_readme", "0.3"))
    return pytest.param(program, id=program.stem, marks=[pytest.mark.slow] if is_slow else [])


@pytest.mark.parametrize("program", [as_parameter(program) for program in sorted(PROGRAMS.glob("*.py"))])
def test_a_released_program_runs(program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(program))  # each asserts its own results
    plt.close("all")


def test_the_released_commands_parse():
    commands = [command for path in PROGRAMS.glob("*.txt") for command in path.read_text().splitlines()]
    assert len(commands) > 4
    assert all(_parser().parse_args(command.split()).command for command in commands)


def opened(path, name):
    build = CASES[name][0]
    return engd.load(path, build and build())


@each_sample(CASES)
def test_a_sample_gives_its_values_and_keeps_them_when_saved_again(folder, name, tmp_path):
    expected = dict(EXPECTED[folder][name])
    if "u" in expected:
        expected["u"] = pytest.approx(expected["u"], rel=1e-11)
    opened(folder / f"{name}.npz", name).save(tmp_path / "again.npz")
    for path in (folder / f"{name}.npz", tmp_path / "again.npz"):
        assert values(name, opened(path, name)) == expected
        if name not in ("formula", "bounded"):
            assert values(name, engd.load(path)) == expected


@each_sample(["branch"])
def test_a_saved_branch_has_all_its_solutions_and_its_fold(folder, name):
    expected = EXPECTED[folder][name]
    for problem in (None, CASES["constant"][0]()):
        branch = engd.load(folder / f"{name}.npz", problem)
        assert str(branch) == expected["text"]
        for solution, saved in zip(branch.solutions, expected["solutions"], strict=True):
            assert values("constant", solution) == saved | {"u": pytest.approx(saved["u"], rel=1e-11)}
        assert [fold("load") for fold in branch.folds] == pytest.approx([3.513830719], rel=1e-6)


@each_sample([name for name in CASES if name not in IN_THEIR_OWN_WAY])
def test_a_sample_carries_on_from_its_theta(folder, name):
    saved, run = engd.load(folder / f"{name}.npz"), CASES[name][1]
    # The marching checkpoint may return an earlier iterate, which is better over the whole span of time.
    # A fit in time computes its field again, and the next test covers it.
    if name not in ("marching-checkpoint", "fit-in-time"):
        rounding = 1e-13 if name in PUT_TOGETHER_AGAIN else 0
        np.testing.assert_allclose(run(start=saved, max_iterations=0).theta, saved.theta, rtol=0, atol=rounding)
    energies = run(start=saved, max_iterations=1).history["energy"]
    if CASES[name][0]:  # plain functions are recognised by their energies, to the last bit
        np.testing.assert_array_equal(energies[: saved.iterations + 1], saved.history["energy"])
    # On cells, the weights of the rows are no part of the format, so today's energy of that θ is the standard.
    before = run(start=saved, max_iterations=0).energy if saved.route == "sparse" else saved.energy
    assert energies[-1] <= before + 1e-3 * abs(before) + 1e-25


@each_sample(["fit-in-time"])
def test_a_fit_in_time_carries_on_from_its_parameter(folder, name):
    """The field is computed again from the saved parameter, so its last bit depends on the processor."""
    saved, run = engd.load(folder / f"{name}.npz"), CASES[name][1]
    resumed = run(start=saved, max_iterations=0)
    assert resumed("rate") == saved("rate")
    np.testing.assert_allclose(resumed.theta, saved.theta, rtol=0, atol=4 * np.finfo(float).eps)
    np.testing.assert_array_equal(run(start=resumed, max_iterations=0).theta, resumed.theta)


@each_folder
@pytest.mark.parametrize(
    ("name", "place", "expected", "tolerance"),
    [
        ("energy-checkpoint", {"x": 1}, 1, 1e-10),
        ("fourier-checkpoint", {"x": 0, "y": 0}, np.log(8 * (3 - 8**0.5)), 1e-10),
        ("marching-checkpoint", {"t": 14}, 1 / (1 + 999 * np.exp(-7)), 1e-7),
    ],
)
def test_a_checkpoint_runs_to_its_solution(folder, name, place, expected, tolerance):
    solution = CASES[name][1](start=engd.load(folder / f"{name}.npz"), max_iterations=5000)
    assert solution.success
    assert solution("u", **place) == pytest.approx(expected, abs=tolerance)


@each_sample(["windows-checkpoint"])
def test_a_march_in_space_runs_on_to_its_solution(folder, name):
    resumed = CASES[name][1](start=engd.load(folder / f"{name}.npz"), max_iterations=100)
    whole = engd.load(folder / "windows.npz")
    assert resumed.success
    assert resumed("u", x=0.3, t=0.8) == pytest.approx(whole("u", x=0.3, t=0.8), rel=1e-4)


@each_sample([name for name, (build, _) in CASES.items() if build])
def test_a_sample_refuses_a_slightly_different_problem(folder, name):
    with pytest.raises(
        ValueError, match="bounds differ" if name == "bounded" else "coefficients, data or domains differ"
    ):
        engd.load(folder / f"{name}.npz", CASES[name][0](1.001))
