"""Σ V·Vᵀ over a stream of matrices V, summed or as a QR factor."""

from collections.abc import Callable, Iterable
from functools import cached_property

from .._backend import Array, Backend, Team


class NormalMatrix:
    """Cholesky of the sum is several times cheaper than QR of the stream, but squares the
    condition number. QR takes over when `precise` is set, or once Cholesky has failed.
    """

    rough = False
    """Whether single precision, at twice the speed, will do for the sum."""

    def __init__(
        self, size: int, stream: Callable[[], Iterable[Array]], precise: bool, backend: Backend, team: Team
    ) -> None:
        self.precise = precise
        self._size, self._stream, self._backend, self._team = size, stream, backend, team

    @cached_property
    def gram(self) -> Array:
        total = None
        for vectors in self._stream():
            total = self._backend.gram(vectors, total, self.rough)
        return self._team.sum(self._or_zeros(total), self._backend)

    @cached_property
    def triangle(self) -> Array:
        total = None
        for vectors in self._stream():
            upper = self._backend.triangle(vectors)
            total = upper if total is None else self._backend.merge(total, upper)
        return self._team.merge(self._or_zeros(total), self._backend)

    def _or_zeros(self, total: Array | None) -> Array:
        return self._backend.xp.zeros((self._size, self._size)) if total is None else total

    def diagonal(self) -> Array:
        return (self.triangle * self.triangle).sum(axis=0) if self.precise else self.gram.diagonal()

    def factor(self, damping: Array, extra: Array | None = None) -> Array:
        """Upper R with RᵀR = this + extra·extraᵀ + diag(damping²)."""
        backend = self._backend
        if not self.precise:
            gram = self.gram if extra is None else self.gram + backend.gram(extra)
            upper = backend.cholesky(gram, damping * damping)
            if self._team.agree(upper is not None) and upper is not None:
                return upper
            self.precise = True
        upper = self.triangle if extra is None else backend.merge(self.triangle, backend.triangle(extra))
        return backend.merge(upper, backend.xp.diag(damping))
