"""Σ V·Vᵀ over a stream of matrices V, summed or as a QR factor."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from .._backend import Array, Backend, Communicator
from .._core import energy_gram


@dataclass(eq=False, repr=False)
class NormalMatrix:
    """Cholesky of the sum is several times cheaper than QR of the stream, but squares the
    condition number. QR takes over when `by_qr` is set, or once Cholesky has failed.
    """

    size: int
    stream: Callable[[], Iterable[Array]]
    by_qr: bool
    backend: Backend
    communicator: Communicator
    single: bool = False
    """Whether single precision, at twice the speed, will do for the sum."""

    @cached_property
    def gram(self) -> Array:
        return self.communicator.sum(energy_gram(self.stream(), self.size, self.backend, self.single), self.backend)

    @cached_property
    def triangle(self) -> Array:
        backend, total = self.backend, None
        for vectors in self.stream():
            total = backend.triangle(vectors) if total is None else backend.merge(total, backend.triangle(vectors))
        return self.communicator.merge(backend.xp.zeros((self.size, self.size)) if total is None else total, backend)

    def diagonal(self) -> Array:
        return (self.triangle * self.triangle).sum(axis=0) if self.by_qr else self.gram.diagonal()

    def factor(self, damping: Array, extra: Array | None = None) -> Array:
        """Return the upper R with RᵀR = this + extra·extraᵀ + diag(damping²)."""
        backend = self.backend
        if not self.by_qr:
            gram = self.gram if extra is None else self.gram + backend.gram(extra)
            upper = backend.cholesky(gram, damping * damping)
            if self.communicator.agree(upper is not None) and upper is not None:
                return upper
            self.by_qr = True
        upper = self.triangle if extra is None else backend.merge(self.triangle, backend.triangle(extra))
        return backend.merge(upper, backend.xp.diag(damping))
