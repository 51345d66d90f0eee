"""A quick part of the families and the rewritings. `benchmarks/scripts/families.py` runs all of them."""

import numpy as np
import pytest
import zoo

import engd_np as engd
from benchmarks.families import FAMILIES, REWRITINGS, SOLVABLE, Outcome, Trial, attempt, problem_of, trials
from benchmarks.families.grouping import pieces
from benchmarks.families.outcomes import outcome_of
from engd_np import suite

QUICK = [
    *trials([name for name in SOLVABLE if name != "wedge"], [0]),
    *trials(["beam", "fokker-planck", "reaction-rate", "thin-insert", "predator-prey", "liouville"], [0]),
    Trial("wedge", 0, "mirrored"),
]


def named(trial):
    return "-".join(map(str, trial))


@pytest.mark.parametrize("trial", QUICK, ids=named)
def test_it_is_solved_in_this_wording(trial):
    """Six digits show too that the answer solves its problem, and that the rewriting keeps it."""
    result = attempt(trial)
    assert result.outcome is Outcome.solved, result.message
    assert result.error < 1e-6


def test_the_quick_part_has_every_family_and_every_rewriting():
    assert {trial.source for trial in QUICK} >= set(SOLVABLE)
    assert {trial.rewriting for trial in QUICK} == set(REWRITINGS)


def test_no_family_hides_a_problem_of_the_suite():
    assert not set(FAMILIES) & set(suite.problems)


def test_a_seed_fixes_its_problem():
    def start(seed):
        view = engd.objective(problem_of("smooth", seed).problem)
        return view.energy(view.theta0)

    assert start(1) == start(1) != start(2)


def test_each_outcome_can_be_told(monkeypatch):
    pairs = (True, 1e-9), (False, 0.1), (True, 0.1), (False, 1e-9)
    assert [outcome_of(*pair) for pair in pairs] == list(Outcome)[:4]
    trial, solve = Trial("smooth", 0, "other-units"), engd.solve
    assert attempt(trial, max_iterations=0).outcome is Outcome.flagged
    assert attempt(trial, tol=-1).outcome is Outcome.crash

    def solve_another(problem, **options):
        (u,) = problem._unknowns
        return solve(engd.Problem(engd.Residual(u - 1, u.domain)))

    monkeypatch.setattr(engd, "solve", solve_another)
    assert attempt(trial).outcome is Outcome.false_success


@pytest.mark.parametrize("rewriting", REWRITINGS)
@pytest.mark.parametrize("build", zoo.PROBLEMS)
def test_a_rewriting_applies_to_any_problem(build, rewriting):
    rewritten = REWRITINGS[rewriting](build(), np.random.default_rng(0))
    if rewritten is None:
        assert rewriting not in ("as-written", "other-units", "other-origin", "mirrored", "renamed")
    else:
        view = engd.objective(rewritten.problem)
        assert np.isfinite(view.energy(view.theta0))


def test_the_wordings_that_trouble_the_suite_are_among_them():
    _, one_term_for_both_ends = Trial("steep-source", 0, "joined").posed()
    assert len(one_term_for_both_ends.problem._terms) == 2
    walls = suite.problems["cylinder"].problem._terms["wall_u"].domain
    assert sorted(str(piece).rpartition(").")[2] for piece in pieces(walls)) == [
        "boundary",
        "face(y=0)",
        "face(y=0.41)",
    ]


@pytest.mark.slow
def test_a_network_is_no_success_merely_because_cells_do_no_better():
    result = attempt(Trial("material", 203, "mirrored"))
    assert result.outcome in (Outcome.solved, Outcome.flagged)
