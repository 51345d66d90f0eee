"""The scenarios that test_routes.py and test_options.py run under mpiexec."""

import contextlib
import io
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import standin
import zoo
from engines import ENGINES
from mpi4py import MPI

import engd_np as engd
from engd_np._adaptivity.request import Request
from engd_np._backend import communicator
from engd_np._sparse.form import Sparse
from engd_np._steady import reference
from engd_np.suite import problems

comm = MPI.COMM_WORLD
folder = Path(sys.argv[2])


def steps():
    """A third rank only makes the shares uneven, which one method shows."""
    reference._LITTLE_WORK = reference.SPARE_WORK = 0.0  # the verdicts would take most of the time
    methods = engd.ENGD(), engd.ENGD(damping=1e-4, step=1), engd.GD(), engd.NGD(damping=1e-3, step=0.1)
    for build in zoo.PROBLEMS:
        for method in methods if comm.size == 2 else methods[:1]:
            alone, shared = (engd.solve(build(), method, max_iterations=1, comm=one) for one in (None, comm))
            zoo.assert_close(shared.theta, alone.theta, 1e-8)


def solves():
    for name in ("poisson-2d", "ritz-1d", "eigenvalue", "predator-prey", "advection", "liouville", "decay"):
        case = problems[name]
        solution = engd.solve(case.problem, comm=comm, tol=1e-11)
        assert solution.success
        assert case.error(solution) < 5e-8, name
        np.testing.assert_array_equal(*comm.allgather(solution.theta))
    assert engd.solve(zoo.constrained(), comm=comm, adapt=False).success
    alone, shared = (engd.solve(zoo.inverse(), comm=one) for one in (None, comm))
    assert shared.std("rate") == pytest.approx(alone.std("rate"), rel=1e-2)


def cells():
    for name, tol in (("outflow", 1e-12), ("thin-insert", 1e-12), ("l-shape", 1e-6), ("four-holes", 1e-3)):
        case = problems[name]
        alone, shared = (engd.solve(case.problem, comm=one, tol=tol) for one in (None, comm))
        assert (shared.route, shared.success, len(shared.theta)) == ("sparse", True, len(alone.theta))
        assert case.error(shared) == pytest.approx(case.error(alone), rel=1e-2, abs=1e-11), name
        np.testing.assert_array_equal(*comm.allgather(shared.theta))
    alone, shared = (engd.solve(zoo.inverse(None), comm=one) for one in (None, comm))
    assert (shared("rate"), shared.std("rate")) == pytest.approx((alone("rate"), alone.std("rate")), rel=1e-6)


def subtrees():
    """Each rank holds a part of A, and together they find the step of one process."""
    for build in zoo.ON_CELLS:
        alone = zoo.on_cells(build)._objective
        with communicator.communicating(comm) as team:
            shared = zoo.on_cells(build, communicator=team)._objective
            forms = [Sparse(objective, objective.evaluate(objective.theta0)) for objective in (alone, shared)]
            steps = [form.factor(1e-3 * form.units).solve(form.residual, form.remainder) for form in forms]
        zoo.assert_close(*steps, 1e-7)
        everyones, own = (sum(map(len, form._tiled.leaves.values())) for form in forms)
        assert comm.allreduce(own) == everyones
        assert own < everyones or everyones == 1

    u, rate = engd.Field(zoo.line), engd.Constant(30.0)
    equation = engd.Residual(u.diff(zoo.x, zoo.x) - rate**2 * u, zoo.line)
    solution = engd.solve(engd.Problem(equation, engd.Residual(u - 1, zoo.line.boundary)), comm=comm)
    if comm.rank == 0:  # no other rank has to take part
        assert solution.derivative(u.at(x=0.1), rate) == pytest.approx(-0.1 * np.exp(-3), rel=1e-7)


def stops():
    assert (
        engd.solve(zoo.poisson(), comm=comm, callback=lambda state: state.iteration == 3 and comm.rank == 1).iterations
        == 3
    )
    assert engd.solve(zoo.poisson(), comm=comm, max_time=1000 * comm.rank).status == "max_time"


def fails():
    def callback(state):
        if comm.rank == 1 and state.iteration == 2:
            raise OSError("the disk is full")

    with pytest.raises(OSError if comm.rank else RuntimeError, match="the disk is full"):
        engd.solve(zoo.poisson(), comm=comm, callback=callback)
    with pytest.raises((ValueError, RuntimeError), match="tol must be"):
        engd.solve(zoo.poisson(), comm=comm, tol=-comm.rank)
    with pytest.raises(ValueError, match="same problem"):
        engd.solve(zoo.poisson(), comm=comm, seed=comm.rank)


def saves():
    with contextlib.redirect_stderr(io.StringIO()) as printed:
        solution = engd.solve(
            zoo.poisson(), comm=comm, max_iterations=3, progress=True, checkpoint=folder / f"{comm.rank}.npz"
        )
    solution.save(folder / f"saved-{comm.rank}.npz")
    comm.Barrier()
    assert bool(printed.getvalue()) == (comm.rank == 0)
    assert sorted(path.name for path in folder.iterdir()) == ["0.npz", "saved-0.npz"]
    assert engd.solve(zoo.poisson(), comm=comm, max_iterations=2, start=engd.load(folder / "0.npz")).iterations == 5
    for count in (1, 2):  # first there is no file, and then an older one
        solution = engd.solve(zoo.poisson(), comm=comm, max_iterations=count)
        time.sleep(0.3 * (comm.rank == 0))
        solution.save(folder / "shared.npz")
        assert engd.load(folder / "shared.npz").iterations == count
    if comm.rank == 0:
        solution.save(folder / "alone.npz")  # no other rank has to take part


def messages():
    """The user's own are left alone, and ours may travel in pieces."""
    method = engd.ENGD(damping=1e-4, step=1)
    communicator._MESSAGE_FLOATS = 7
    request = comm.isend("mine", 1 - comm.rank)
    alone, shared = (engd.solve(zoo.poisson(), method, max_iterations=2, comm=one) for one in (None, comm))
    zoo.assert_close(shared.theta, alone.theta, 1e-8)
    alone, shared = (engd.solve(zoo.poisson(None), max_iterations=1, comm=one) for one in (None, comm))
    assert shared.route == "sparse"
    zoo.assert_close(shared.theta, alone.theta, 1e-8)
    assert comm.recv(source=1 - comm.rank) == "mine"
    request.wait()


def devices():
    sys.modules.update(standin.MODULES)
    for _ in range(2):
        assert engd.solve(zoo.poisson(), backend="cupy", comm=comm, max_iterations=2).iterations == 2
        assert standin.cupy.cuda.runtime.getDevice() == comm.rank


def failing_when_shared(method):
    """The solves that a rank does alone, as a part of its run, keep their verdicts."""
    return lambda request, *rest: 1 / 0 if request.assembler.communicator.size > 1 else method(request, *rest)


def engine(name):
    """The ranks agree on the right answer, and keep it if the verdict fails on one of them."""
    own = ENGINES[name]()
    solution = own.call(comm=comm)
    assert solution.success
    assert own.miss(solution) < own.accuracy
    np.testing.assert_array_equal(*comm.allgather(solution.theta))
    if comm.rank == 1:
        Request.comparison, Request.gathered = map(failing_when_shared, (Request.comparison, Request.gathered))
    solution = own.call(comm=comm)
    assert not solution.success
    assert "ZeroDivisionError" in solution.message
    assert own.miss(solution) < own.accuracy


globals()[sys.argv[1]](*sys.argv[3:])
print("passed")
