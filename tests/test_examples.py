"""The examples, the plots, and every Python block of the README and the docs."""

import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import zoo
from scipy.special import jn_zeros

import engd_np as engd
from benchmarks.wider import scattered

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SCRIPTS = sorted(script.stem for script in (ROOT / "examples").glob("*.py"))
SLOW = {
    "cavity",
    "classifier",
    "contact",
    "cylinder",
    "drilled_bracket",
    "helium",
    "moving_front",
    "own_network",
    "scattering",
}

# For each script: an unknown, a place, its true value there, and the relative tolerance.
EXPECTED = {
    "poisson": ("u", {"x": 0.5, "y": 0.5}, 1, 1e-13),
    "bracket": ("T", {"x": 0.25, "y": 0.25}, 0.4, 1e-9),
    "predator_prey": ("prey", {"t": 10}, 100.327927618, 1e-10),
    "cooling_rate": ("rate", {}, 1 / 900, 0.07),  # three standard errors
    "drum_modes": ("level", {}, jn_zeros(0, 2)[1] ** 2, 1e-13),
    "scattering": ("u", {"x": -2, "y": 0.5}, scattered(6, -2, 0.5)[0], 1e-6),
    "hanging_chain": ("height", {"x": 0}, 1, 1e-12),
    "periodic_wave": ("u", {"x": 0.75, "t": 0.5}, 1, 1e-9),
    "moving_front": ("u", {"x": 0.6, "t": 1}, 0.5, 1e-7),
    "cavity": ("u", {"x": 0.5, "y": 0.4581}, -0.2140424, 1e-4),
    "ignition": ("load", {}, 4.647918009, 1e-9),
    "uncertain_spring": ("u", {"t": 10, "k": 1.01, "c": 0.2}, np.exp(-1) * (np.cos(10) + np.sin(10) / 10), 1e-6),
    "hidden_conductivity": ("k", {"x": 0.3, "y": 0.7}, 2, 0.05),
    "own_network": ("u", {"x": 0, "y": 0}, np.log(8 * (3 - 8**0.5)), 1e-9),
}
OTHERS = {
    "cylinder": lambda names: names["drag"] == pytest.approx(5.57953523384, rel=1e-6),
    "plate_stress": lambda names: (
        names["solution"](  # statics: the ligament carries the whole load
            engd.integral(names["stress"][0, 0].at(x=0), engd.Box(y=(0.1, 0.4)))
        )
        == pytest.approx(4e5, rel=1e-5)
    ),
    "drilled_bracket": lambda names: names["sway"] == pytest.approx(0.08120, rel=1e-3),
    "contact": lambda names: names["pressure"][150] == pytest.approx(names["hertz"][150], rel=2e-3),
    "helium": lambda names: abs(names["solution"].energy + 2.903724) < 5e-4,
    "mini_batches": lambda names: names["error"] < 0.02,
    "classifier": lambda names: names["accuracy"] > 0.95,
    "bounded_fit": lambda names: names["solution"].x["heights"] == pytest.approx([900, 400, 0, 650], rel=0.03, abs=0),
}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in SCRIPTS])
def test_example(name):
    names = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert names["solution"].success
    if name in OTHERS:
        assert OTHERS[name](names)
    else:
        unknown, place, expected, tolerance = EXPECTED[name]
        assert names["solution"](unknown, **place) == pytest.approx(expected, rel=tolerance)
    assert any(f"images/{name}.png" in page.read_text(encoding="utf-8") for page in PAGES)


def anchors_of(page):
    """Return those that GitHub gives to a page's headings."""
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [pytest.param(PAGES[0], marks=pytest.mark.slow), *PAGES[1:]], ids=lambda page: page.name
)
def test_a_pages_code_runs(page, tmp_path, monkeypatch):
    text, namespace = page.read_text(encoding="utf-8"), {}
    monkeypatch.chdir(tmp_path)
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(compile(block, str(page), "exec"), namespace)
    assert set(re.findall(r"```(\w+)", text)) <= ({"pycon"} if page.stem == "reference" else {"python", "sh"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors_of(linked), f"{target}#{anchor}"


def test_the_commands_in_the_docs_parse():
    from engd_np._cli import _parser

    text = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
    blocks = "\n".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL))
    commands = re.findall(r"engd-np ([^#\n]+)", blocks)
    commands += re.findall(r"`engd-np ((?:bench|solve) [^`]+)`", text)
    assert len(commands) > 4
    assert all(_parser().parse_args(command.split()).command for command in commands)


def test_plots_show_the_solutions_values():
    problem = zoo.shapes()
    (u,) = problem._unknowns
    solution = engd.solve(problem, max_iterations=3)
    across, values = solution.plot(u.diff(zoo.x), y=0.5).lines[0].get_data()
    outside = abs(across - 0.5) > 0.201
    assert values[outside] == pytest.approx(solution(u.diff(zoo.x), x=across[outside], y=0.5))
    assert np.isnan(values[abs(across - 0.5) < 0.199]).all()
    shown = solution.plot(u).collections[0].get_array()
    assert 1 - shown.mask.mean() == pytest.approx((1.25 - 0.04 * np.pi) / 1.5, abs=0.01)
    assert solution.plot_history().lines[0].get_ydata() == pytest.approx(solution.history["energy"])
    with pytest.raises(ValueError, match="one to three free coordinates"):
        solution.plot(u, x=0, y=0)
