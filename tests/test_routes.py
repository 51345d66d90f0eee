"""Chunks, row space and ranks all give the dense step; and sizes that can't fit are refused."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import zoo
from ranks import on_ranks
from zoo import assert_close

import engd_np as engd
from engd_np._assembly.statement import Statement
from engd_np._backend import HOST, memory
from engd_np._core import damped_direction
from engd_np._linalg import row_space
from engd_np.suite._library.paper import poisson_2d, poisson_5d

EPS = np.finfo(float).eps


@pytest.fixture
def tiny_chunks(monkeypatch):
    monkeypatch.setattr(HOST, "batch_floats", 8)
    monkeypatch.setattr("engd_np._linalg.form.CHUNK_FLOATS", 0)
    monkeypatch.setattr("engd_np._linalg.form._LEAST_CHUNK_ROWS", 7)


@pytest.mark.parametrize("form", zoo.NETWORK_FORMS)
@pytest.mark.parametrize(("mu", "precise"), [(1e-3, False), (1e-3, True), (1e-9, True)])
@pytest.mark.parametrize("build", [*zoo.PROBLEMS, lambda: zoo.poisson((50,), points=500)])
def test_every_route_solves_the_damped_problem(build, mu, precise, form, tiny_chunks):
    view = engd.objective(build())
    objective, rows = view._objective, view.tangents(view.theta0)
    model = form(objective, objective.evaluate(objective.theta0), 0.0 if precise else mu)
    damping, residual, rest = mu * model.scales, model.residual, model.remainder
    if rest is not None and mu < 1e-6:
        rest = None  # a gradient outside the rows' span has a step of size 1/μ²
    stacked = np.vstack([rows, np.diag(damping)])
    expected = np.linalg.lstsq(stacked, -np.append(residual, 0 * damping if rest is None else rest / damping), rcond=0)[
        0
    ]
    step = model.factor(damping).solve(residual, rest)
    assert_close(model.gradient, view.gradient(view.theta0), 1e-13)
    assert_close(stacked @ step, stacked @ expected, 1000 * EPS / (mu if precise and rest is None else mu**2))


@pytest.mark.parametrize("mu", [1e-2, row_space._SINGLE_FLOOR])
def test_a_kernel_in_single_precision_gives_nearly_the_same_step(mu, monkeypatch):
    monkeypatch.setattr("engd_np._linalg.row_space._SINGLE_FLOPS", 0)
    objective = engd.objective(poisson_5d((40, 40), 500, 100).problem)._objective
    point = objective.evaluate(objective.theta0)
    exact, rough = objective.linearise(point), objective.linearise(point, mu)
    expected, found = (damped_direction(model, mu * model.scales) for model in (exact, rough))
    assert not np.array_equal(rough.kernel.gram, exact.kernel.gram)
    assert_close(found, expected, (1e-8 / mu**2) ** 2)  # the refinement squares the kernel's error


def test_chunks_lose_no_accuracy(tiny_chunks, monkeypatch):
    monkeypatch.setattr("engd_np._linalg.form._LEAST_CHUNK_ROWS", 200)
    u = engd.Field(zoo.line, hidden=(12,))
    problem = engd.Problem(engd.Residual(u.diff(zoo.x) - u, zoo.line, points=400), engd.Residual(u.at(x=0) - 1))
    solution = engd.solve(problem, tol=1e-14, max_iterations=150)
    assert solution.route == "chunked"
    assert solution(u, x=1) == pytest.approx(np.e, rel=1e-13)


@pytest.mark.parametrize("hidden", [(400,), (40, 40)])
def test_many_parameters_go_to_row_space(hidden):
    case = poisson_2d(hidden, 300, 80)
    solution = engd.solve(case.problem, max_iterations=35)
    assert solution.route == "row-space"
    assert case.error(solution) < 1e-7


@pytest.mark.slow
def test_new_points_keep_a_large_network_from_fitting_only_its_own(monkeypatch):
    case = poisson_5d((24, 24), 150, 60)
    first = engd.solve(case.problem, max_iterations=30)
    resumed, whole = (
        engd.solve(case.problem, start=first, max_iterations=70),
        engd.solve(case.problem, max_iterations=100),
    )
    np.testing.assert_array_equal(resumed.theta, whole.theta)
    assert whole.route == "row-space"
    monkeypatch.setattr(Statement, "can_resample", False)
    assert case.error(whole) < case.error(engd.solve(case.problem, max_iterations=100)) / 5


@pytest.mark.parametrize(
    ("form", "hidden", "points"),
    [
        *((form, (150,), 12_000) for form in zoo.NETWORK_FORMS[1:]),
        *((zoo.NETWORK_FORMS[0], hidden, 300) for hidden in [(900,), (100, 100), (40, 40, 40, 40)]),
    ],
)
@pytest.mark.parametrize("mu", [0.0, 1e-3])
def test_the_estimate_of_memory_covers_a_step(form, hidden, points, mu):
    objective = engd.objective(poisson_2d(hidden, points, points // 30).problem)._objective
    tracemalloc.start()
    linear = form(objective, objective.evaluate(objective.theta0), mu)
    damped_direction(linear, 1e-3 * linear.scales)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * form.floats(objective) < 4 * peak


@pytest.mark.slow
def test_many_points_never_hold_the_jacobian():
    case = poisson_2d((64,), 100_000, 400)
    tracemalloc.start()
    solution = engd.solve(case.problem, max_iterations=1)
    values = solution("u", x=np.linspace(0, 1, 500_000), y=0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (solution.route, len(values)) == ("chunked", 500_000)
    assert peak < 8 * 100_000 * 257 / 2


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: engd.solve(poisson_2d((1000, 1000), 2_000_000).problem),
        lambda: engd.solve(poisson_2d((64,), 10**13).problem),
        lambda: engd.solve(poisson_2d((10**6, 10**6)).problem),
        lambda: engd.solve(poisson_2d((1000, 1000), 100).problem, engd.BFGS()),
        lambda: engd.solve(poisson_2d((1000, 1000), 100).problem, engd.ENGD.paper()),
        lambda: engd.least_squares(lambda theta: theta - 1, np.zeros(10**6)),
    ],
)
def test_a_size_that_cannot_fit_is_refused(attempt):
    with pytest.raises(MemoryError, match=r"needs [\d,.]+ GiB of memory, but [\d,.]+ GiB is available; reduce"):
        attempt()


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/pod/job",
            {"pod/memory.max": "3000", "pod/memory.stat": "anon 1000\nfile 1500", "pod/job/memory.max": "max"},
        ),
        ("4:memory:/job", {"memory/memory.limit_in_bytes": "3000", "memory/memory.stat": "total_rss 1000"}),
    ],
)
def test_a_containers_limit_counts(membership, files, tmp_path, monkeypatch):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    assert HOST.free_memory() == 2000


@pytest.mark.skipif(sys.platform != "linux", reason="other systems don't enforce this limit")
def test_a_process_limit_counts():
    code = (
        "import resource, engd_np._backend as backend\n"
        "resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))\n"
        "print(backend.HOST.free_memory())"
    )
    assert 0 < int(subprocess.check_output([sys.executable, "-c", code])) < 2**30


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scenario", "ranks"),
    [
        ("steps", 2),
        ("steps", 3),
        ("solves", 2),
        ("cells", 2),
        ("subtrees", 2),
        ("subtrees", 3),
        ("stops", 2),
        ("fails", 2),
        ("saves", 2),
        ("messages", 2),
        ("devices", 2),
    ],
)
def test_under_mpi(scenario, ranks, tmp_path):
    on_ranks(ranks, scenario, tmp_path)
