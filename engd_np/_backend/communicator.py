"""The processes that share one solve: one alone, or the ranks of an MPI communicator."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import Any, TypeVar

import numpy as np

from .arrays import Array, HostArray
from .base import Backend

T = TypeVar("T")

_MESSAGE_FLOATS = 2**27
"""MPI counts in 32 bits, so a large matrix travels in pieces."""


class Communicator:
    """One process, for which every collective is the identity."""

    rank, size = 0, 1

    @property
    def team(self) -> "Communicator":
        """All the processes of the solve, even if each has all the points."""
        return self

    def with_all_points(self) -> "Communicator":
        """Return a communicator for work that each process does whole, and on whose results they agree."""
        return self

    def share(self, count: int) -> range:
        """Return this process's part of `count` points."""
        return range(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def sum(self, array: Array, backend: Backend) -> Array:
        return array

    def merge(self, upper: Array, backend: Backend) -> Array:
        """Return the triangle of everyone's triangles."""
        return upper

    def gather(self, value: T) -> list[T]:
        return [value]

    def gather_arrays(self, arrays: list[Array], backend: Backend) -> list[Array]:
        """Return everyone's arrays, rank after rank. Unlike a pickle, they may hold more than 2 GiB."""
        return arrays

    def agree(self, value: T) -> T:
        """Return the first process's value, so that rounding never sends the ranks down different branches."""
        return value

    def agree_on_array(self, array: Array, backend: Backend) -> Array:
        return array

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """Return a context in which an error on one process is raised on all, which are then in step again."""
        yield


SERIAL = Communicator()


class _InStep(Communicator):
    """To its user it is one process. But every collective returns what the first of a team has found."""

    def __init__(self, team: Communicator) -> None:
        self._team = team

    @property
    def team(self) -> Communicator:
        return self._team

    def sum(self, array: Array, backend: Backend) -> Array:
        return self.agree_on_array(array, backend)

    def merge(self, upper: Array, backend: Backend) -> Array:
        return self.agree_on_array(upper, backend)

    def gather(self, value: T) -> list[T]:
        return [self.agree(value)]

    def agree(self, value: T) -> T:
        return self._team.agree(value)

    def agree_on_array(self, array: Array, backend: Backend) -> Array:
        return self._team.agree_on_array(array, backend)


class _ElsewhereError(RuntimeError):
    """Another rank failed."""


def _pieces(whole: HostArray) -> list[HostArray]:
    """Return views that each fit a message."""
    return np.split(whole.reshape(-1), range(_MESSAGE_FLOATS, whole.size, _MESSAGE_FLOATS))


def _buffer(array: Array, backend: Backend) -> tuple[HostArray, list[HostArray]]:
    """Return a copy on the host, and its pieces."""
    whole = np.asarray(backend.to_host(array), order="C")
    return whole, _pieces(whole)


class _Ranks(Communicator):
    """Every collective starts with an exchange of errors, which is where a failing rank reports its own."""

    def __init__(self, comm: Any) -> None:
        self._comm = comm
        self.rank = comm.Get_rank()
        self.size = comm.Get_size()

    def with_all_points(self) -> Communicator:
        return _InStep(self)

    def gather(self, value: T, failure: str | None = None) -> list[T]:
        answers = self._comm.allgather((value, failure))
        for rank, (_, reported) in enumerate(answers):
            if reported and not failure:
                raise _ElsewhereError(f"rank {rank} failed with {reported}")
        return [value for value, _ in answers]

    def gather_arrays(self, arrays: list[Array], backend: Backend) -> list[Array]:
        local = np.concatenate([np.zeros(0), *(backend.to_host(array).ravel() for array in arrays)])
        every_shapes = self.gather([array.shape for array in arrays])
        every_size = [[prod(shape) for shape in shapes] for shapes in every_shapes]
        messages = [local if rank == self.rank else np.empty(sum(sizes)) for rank, sizes in enumerate(every_size)]
        self.gather(None)
        for rank, message in enumerate(messages):
            for piece in _pieces(message):
                self._comm.Bcast(piece, rank)
        return [
            backend.asarray(part.reshape(shape))
            for message, sizes, shapes in zip(messages, every_size, every_shapes, strict=True)
            for part, shape in zip(np.split(message, np.cumsum(sizes, dtype=int)), shapes, strict=False)
        ]

    def sum(self, array: Array, backend: Backend) -> Array:
        total, pieces = _buffer(array, backend)
        self.gather(None)
        for piece in pieces:
            self._comm.Reduce(piece.copy(), piece)
            self._comm.Bcast(piece)  # unlike Allreduce, this promises the same bits everywhere
        return backend.asarray(total)

    def merge(self, upper: Array, backend: Backend) -> Array:
        stride = 1
        while stride < self.size:  # a binary tree: log₂(size) merges in a row
            message, pieces = _buffer(upper, backend)
            self.gather(None)
            if self.rank % (2 * stride) == stride:
                for piece in pieces:
                    self._comm.Send(piece, self.rank - stride)
            elif self.rank % (2 * stride) == 0 and self.rank + stride < self.size:
                for piece in pieces:
                    self._comm.Recv(piece, self.rank + stride)
                upper = backend.merge(upper, backend.asarray(message))
            stride *= 2
        return self.agree_on_array(upper, backend)

    def agree(self, value: T) -> T:
        first: Any = self.gather(None if self.rank else value)[0]
        return first if self.rank else value

    def agree_on_array(self, array: Array, backend: Backend) -> Array:
        agreed, pieces = _buffer(array, backend)
        self.gather(None)
        for piece in pieces:
            self._comm.Bcast(piece)
        return backend.asarray(agreed)

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        try:
            yield
        except _ElsewhereError:
            raise
        except BaseException as error:
            self.gather(None, failure=f"{type(error).__name__}: {error}")
            raise
        self.gather(None)


@contextmanager
def communicating(comm: Any) -> Iterator[Communicator]:
    """Return a context in which an error on one process is raised on all."""
    if comm is not None and not hasattr(comm, "allgather"):
        raise TypeError(f"comm must be an mpi4py communicator, such as MPI.COMM_WORLD, not {comm!r:.60}")
    if comm is None or comm.Get_size() == 1:
        yield SERIAL
        return
    duplicate = comm.Dup()  # so that no message of the user's is taken for ours
    ranks = _Ranks(duplicate)
    try:
        with ranks.failing_together():
            yield ranks
    finally:
        duplicate.Free()
