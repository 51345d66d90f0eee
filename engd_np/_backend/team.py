"""The processes that share one solve: one alone, or the ranks of an MPI communicator."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from .base import Array, Backend

T = TypeVar("T")


class Team:
    """One process, for which every collective is the identity."""

    rank, size = 0, 1

    def share(self, count: int) -> range:
        """This process's part of `count` points."""
        return range(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def sum(self, array: Array, backend: Backend) -> Array:
        return array

    def merge(self, upper: Array, backend: Backend) -> Array:
        """The triangle of everyone's triangles."""
        return upper

    def gather(self, value: T) -> list[T]:
        return [value]

    def agree(self, value: T) -> T:
        """The first process's value, so that rounding never splits the team."""
        return value

    def agree_on_array(self, array: Array, backend: Backend) -> Array:
        return array

    @contextmanager
    def together(self) -> Iterator[None]:
        """A context in which an error on one process is raised on all."""
        yield


class _ElsewhereError(RuntimeError):
    """Another rank failed."""


class _Ranks(Team):
    """Every collective starts with a roll call, which a failing rank answers with its error."""

    def __init__(self, comm: Any) -> None:
        self._comm, self.rank, self.size = comm, comm.Get_rank(), comm.Get_size()

    def _roll_call(self, value: Any = None, failure: str | None = None) -> list[Any]:
        answers = self._comm.allgather((value, failure))
        for rank, (_, reported) in enumerate(answers):
            if reported and not failure:
                raise _ElsewhereError(f"rank {rank} failed with {reported}")
        return [value for value, _ in answers]

    def sum(self, array: Array, backend: Backend) -> Array:
        own = np.ascontiguousarray(backend.to_host(array))
        total = np.empty_like(own)
        self._roll_call()
        self._comm.Reduce(own, total)
        self._comm.Bcast(total)  # unlike Allreduce, this promises the same bits everywhere
        return backend.asarray(total)

    def merge(self, upper: Array, backend: Backend) -> Array:
        stride = 1
        while stride < self.size:  # a binary tree: log₂(size) merges in a row
            self._roll_call()
            if self.rank % (2 * stride) == stride:
                self._comm.send(backend.to_host(upper), self.rank - stride)
            elif self.rank % (2 * stride) == 0 and self.rank + stride < self.size:
                upper = backend.merge(upper, backend.asarray(self._comm.recv(source=self.rank + stride)))
            stride *= 2
        return self.agree_on_array(upper, backend)

    def gather(self, value: T) -> list[T]:
        return self._roll_call(value)

    def agree(self, value: T) -> T:
        self._roll_call()
        agreed: T = self._comm.bcast(value)
        return agreed

    def agree_on_array(self, array: Array, backend: Backend) -> Array:
        return backend.asarray(self.agree(backend.to_host(array)))

    @contextmanager
    def together(self) -> Iterator[None]:
        try:
            yield
        except _ElsewhereError:
            raise
        except BaseException as error:
            self._roll_call(failure=f"{type(error).__name__}: {error}")
            raise
        self._roll_call()


ALONE = Team()


def get_team(comm: Any) -> Team:
    if comm is None:
        return ALONE
    if not hasattr(comm, "allgather"):
        raise TypeError(f"comm must be an mpi4py communicator, such as MPI.COMM_WORLD, not {comm!r:.60}")
    return _Ranks(comm) if comm.Get_size() > 1 else ALONE
