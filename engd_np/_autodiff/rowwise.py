"""All rows of tangents in one reverse pass, where each row has values of its own.

An adjoint travels with its *owners*: for each entry, the one row that it affects. The adjoints of
different rows thus share an array, as long as no call mixes them. A weight that all samples share does
mix them. There the sum over the samples is left undone, and its terms are the tangents.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Backend
from . import rules
from .arrays import indices_in_theta
from .parts import Entries, Indices, Outer, Parts
from .products import UNIT, Subscripts, subscripts
from .tape import Call, ancestry, forward

NOBODY = -1
"""The owner of an entry that affects no row."""

_ROUNDING = 1e-12
"""Of the largest entry, in the tests of a call's structure."""


class NotRowwiseError(Exception):
    """The rows share too much for one pass to pay."""


class Adjoint(NamedTuple):
    weights: Array
    owners: Indices
    """They broadcast to the weights."""

    def split(self, axes: Sequence[int], backend: Backend) -> Iterator["Adjoint"]:
        """As a sum of adjoints whose owners don't vary along these axes."""
        shape = [size if axis in axes else 1 for axis, size in enumerate(self.owners.shape)]
        for index in np.ndindex(*shape):
            mask = np.zeros(shape)
            mask[index] = 1.0
            chosen = tuple(slice(at, at + 1) if axis in axes else slice(None) for axis, at in enumerate(index))
            yield Adjoint(self.weights * backend.asarray(mask), self.owners[chosen])


def compact(owners: Indices) -> Indices:
    """With a length of 1 on each axis along which they are constant."""
    for axis in np.argsort(owners.shape, kind="stable"):
        common = owners.max(axis=axis, keepdims=True, initial=NOBODY)
        if ((owners == common) | (owners == NOBODY)).all():
            owners = common
    return owners


@cache
def _irregular(count: int) -> np.ndarray:
    """Numbers between which no linear relation holds by chance."""
    return np.random.default_rng(0).uniform(1, 2, count)


def irregular(count: int) -> np.ndarray:
    return _irregular(1 << count.bit_length())[:count]


def is_close(found: Array, expected: Array, rounding: float = _ROUNDING) -> bool:
    return bool(abs(found - expected).max() <= rounding * abs(expected).max())


def _quotients(numerators: Array, denominators: Array, count: int, backend: Backend) -> Indices:
    """Rounded to indices below `count`, and NOBODY for 0/0."""
    ratios = np.nan_to_num(backend.to_host(numerators / denominators), nan=NOBODY)
    return np.asarray(np.rint(ratios).clip(NOBODY, count - 1)).astype(np.intp)


class Sweep:
    """One reverse pass. `tangents_of` gives those of any earlier call, and `spend` counts the work."""

    def __init__(
        self, theta: Call, count: int, backend: Backend, tangents_of: Callable[[Call], Array], spend: Callable[[], None]
    ) -> None:
        self._theta, self._count, self._backend, self._tangents_of, self._spend = theta, count, backend, tangents_of, spend
        self._size = len(theta.value)
        self._waiting: dict[Call, dict[Any, Adjoint]] = defaultdict(dict)
        self._shared: dict[Any, tuple[Call, list[Outer]]] = {}
        self._parts: list[Outer | Entries] = []

    @cached_property
    def _probes(self) -> list[dict[Call, Any]]:
        """The tangents of calls along three directions."""
        directions = np.ones(self._size), np.arange(self._size), irregular(self._size)
        return [{self._theta: self._backend.asarray(direction)} for direction in directions]

    def add(self, call: Call, adjoint: Adjoint) -> None:
        self._spend()
        weights, owners = self._backend.asarray(adjoint.weights), adjoint.owners
        if weights.shape != call.shape or not rules.is_real_array(call.value):
            raise NotRowwiseError
        if weights.size:
            before = self._waiting[call].get(key := (owners.shape, owners.tobytes()))
            self._waiting[call][key] = Adjoint(weights if before is None else before.weights + weights, owners)

    def run(self, calls: Sequence[Call]) -> Parts:
        for call in reversed(calls):
            adjoints = self._waiting.pop(call, {}).values()
            for adjoint in adjoints:
                self._through(call, adjoint)
        for call, terms in self._shared.values():
            self._parts.append(self._in_theta(call, _merged(terms, self._backend)))
        parts = [
            part if (np.diff(part.rows) >= 0).all() else part.of_samples(np.argsort(part.rows, kind="stable"))
            for part in self._parts
        ]
        return Parts(parts, self._size, self._count, self._backend).rows(0, self._count)

    def _through(self, call: Call, adjoint: Adjoint) -> None:
        labels = None if call is self._theta or call.is_elementwise else subscripts(call)
        if not (labels or call.is_elementwise):
            self._through_other(call, adjoint)
            return
        for position, parent in call.varying_parents():
            if call.is_elementwise and parent.shape == call.shape:
                self.add(parent, Adjoint(call.vjp(position, adjoint.weights), adjoint.owners))
            elif labels := labels or subscripts(call):
                self._through_known(call, position, labels, adjoint)

    def _through_known(self, call: Call, position: int, labels: Subscripts, adjoint: Adjoint) -> None:
        """The owners keep their axes, if the argument has them."""
        own, parent = labels.operands[position], call.parents[position]
        sizes = {label: size for label, size in zip(labels.result, adjoint.owners.shape, strict=True) if size > 1}
        lost = [label for label in sizes if label not in own]
        if prod(sizes[label] for label in lost) ** 2 > prod(sizes.values()):
            self._share(call, position, labels, adjoint, "".join(lost))
            return
        # Several outputs for each sample take a pass each.
        for weights, owners in adjoint.split(list(map(labels.result.index, lost)), self._backend) if lost else [adjoint]:
            varying = "".join(label if label in sizes and label in own else UNIT for label in labels.result)
            self.add(parent, Adjoint(call.vjp(position, weights), _arranged(owners, varying, own)))

    def _share(self, call: Call, position: int, labels: Subscripts, adjoint: Adjoint, samples: str) -> None:
        """The terms of the sum over the samples, as outer products of the adjoint with the other factor."""
        own, result, parent = labels.operands[position], labels.result, call.parents[position]
        owned = "".join(label if size > 1 else UNIT for label, size in zip(result, adjoint.owners.shape, strict=True))
        if call.is_elementwise:
            weights, other, others = call.unsummed_vjp(position, adjoint.weights), None, ""
        else:
            ((at, others),) = (item for item in labels.operands.items() if item[0] != position)
            weights, other = adjoint.weights, self._backend.asarray(call.args[at])
        if not set(own + others) <= {UNIT, *result, *(set(own) & set(others))}:
            raise NotRowwiseError  # a sum within one factor
        axes = [label for label in result if label != UNIT and label not in samples]
        looped = "".join(label for label in axes if label in own and (label in owned or label in others))
        outputs = "".join(label for label in axes if label in own and label not in looped)
        summed = "".join(label for label in axes if label not in own)
        inputs = "".join(label for label in own if label != UNIT and label not in result)
        entries = _arranged(np.arange(prod(parent.shape)).reshape(parent.shape), own, [looped, outputs, inputs])
        rows = _arranged(np.broadcast_to(adjoint.owners, call.shape), result, [looped, summed + outputs, samples])[:, 0]
        lefts = _arranged(weights, result, [looped, summed, outputs, samples])
        if other is not None:
            if not set(looped) <= set(others):
                other = other[None] if not set(looped) & set(others) else _fail()
                others = UNIT + others
            rights = _arranged(other, others, [looped, summed, inputs, samples])
        for index in range(len(entries)):
            self._spend()
            if other is None:
                term = Outer(rows[index], entries[index], lefts[index].sum(axis=0)[None] if summed else lefts[index])
            else:
                term = Outer(rows[index], entries[index], lefts[index], rights[index % len(rights)])
            key = parent, other is None, term.columns.shape, term.columns.tobytes(), term.rows.tobytes()
            self._shared.setdefault(key, (parent, []))[1].append(term)

    def _through_other(self, call: Call, adjoint: Adjoint) -> None:
        """Any other call is asked, through its reverse rule, where the owners go."""
        pulled = [self._traced_back(pull, parent, adjoint) for parent, pull in self._pulls(call)]
        if call is not self._theta and all(pulled):
            for found in filter(None, pulled):
                self.add(*found)
        elif diagonal := self._diagonal(call):
            rows, (columns, slopes) = np.broadcast_to(adjoint.owners, call.shape), diagonal
            values = adjoint.weights.ravel()
            self._parts.append(Entries(rows.ravel(), columns, values if slopes is None else values * slopes))
        elif short := [axis for axis in np.argsort(adjoint.owners.shape)[:-1] if adjoint.owners.shape[axis] > 1]:
            for one in adjoint.split(short, self._backend):
                self._through_other(call, one)
        else:
            raise NotRowwiseError

    def _pulls(self, call: Call) -> Iterator[tuple[Call, Callable[[Any], Any]]]:
        """The nearest arrays among a call's ancestors, past any lists, each with the reverse rule that leads to it."""
        for position, parent in call.varying_parents():
            pull = partial(call.vjp, position)
            if not hasattr(parent.value, "shape") and not isinstance(parent.value, float):
                yield from ((end, partial(_composed, on, pull)) for end, on in self._pulls(parent))
            elif _rules_agree(call, position, self._backend):
                yield parent, pull
            else:
                raise NotRowwiseError

    def _traced_back(self, pull: Callable[[Any], Any], parent: Call, adjoint: Adjoint) -> tuple[Call, Adjoint] | None:
        """Scaling each row's adjoint by a number of its own must scale the owned entries by that number."""
        backend, (weights, owners) = self._backend, adjoint
        if not rules.is_real_array(parent.value):
            raise NotRowwiseError
        pulled, marks = backend.asarray(pull(weights)), irregular(self._count)
        if owners.size == 1 or not pulled.size:
            return parent, Adjoint(pulled, np.full((1,) * pulled.ndim, owners.max()))
        probe = backend.asarray(irregular(weights.size).reshape(weights.shape) * (owners != NOBODY))
        found = compact(_quotients(pull(probe * backend.asarray(owners)), pull(probe), self._count, backend))
        is_kept = is_close(pull(weights * backend.asarray(marks[owners])), pulled * backend.asarray(marks[found]))
        return (parent, Adjoint(pulled, found)) if is_kept else None

    def _diagonal(self, call: Call) -> tuple[Indices, Array | None] | None:
        """If each entry depends on one of θ, as in a slice of it: which one, and with what slope. None is 1."""
        if (indices := indices_in_theta(call, self._theta)) is not None:
            return np.ravel(indices), None
        try:
            slopes, moments, mixed = (forward(ancestry([call], probe), probe)[call] for probe in self._probes)
        except NotImplementedError:
            return None
        slopes, moments, mixed = (self._backend.asarray(one).ravel() for one in (slopes, moments, mixed))
        columns = np.maximum(_quotients(moments, slopes, self._size, self._backend), 0)
        if not is_close(mixed, slopes * self._backend.asarray(irregular(self._size)[columns])):
            return None
        return columns, None if bool((slopes == 1).all()) else slopes

    def _in_theta(self, call: Call, part: Outer) -> Outer:
        """From the tangents in a call's entries to those in θ."""
        if diagonal := self._diagonal(call):
            columns, slopes = diagonal[0][part.columns], None if diagonal[1] is None else diagonal[1][part.columns]
            if part.right is None or columns[0, 0] + 1 != columns[min(1, len(columns) - 1), 0]:
                return part._replace(columns=columns, slopes=slopes)
            # In the order of θ, the products fill a run of it.
            return Outer(part.rows, columns.T, part.right, part.left, None if slopes is None else slopes.T)
        inner = self._tangents_of(call)[:, part.columns.ravel()]
        used = np.flatnonzero(self._backend.to_host(abs(inner).sum(axis=1)))
        used = used if len(used) else np.zeros(1, np.intp)
        return Outer(part.rows, used[:, None], self._backend.matmul(inner[used], part.formed(self._backend))[None])


def _fail() -> Any:
    raise NotRowwiseError


def _composed(outer: Callable[[Any], Any], inner: Callable[[Any], Any], value: Any) -> Any:
    return outer(inner(value))


def _rules_agree(call: Call, position: int, backend: Backend) -> bool:
    """A few of autograd's reverse rules are wrong for unusual arguments, where its forward ones are right."""
    parent = call.parents[position]
    if not (rules.has_forward_rule(call.function) and rules.is_real_array(call.value)):
        return True
    move, weights = (backend.asarray(irregular(prod(one.shape)).reshape(one.shape)) for one in (parent, call))
    pulled = call.vjp(position, weights)
    is_shaped = rules.shape_of(pulled) == parent.shape
    return is_shaped and rules.are_adjoint(weights, call.jvp({position: move}), pulled, move)


def _arranged(array: Any, labels: str, groups: Sequence[str]) -> Any:
    """With one axis for each group of labels."""
    sizes = {label: size for label, size in zip(labels, array.shape, strict=True) if label != UNIT}
    order = [list(sizes).index(label) for group in groups for label in group if label in sizes]
    shape = tuple(prod(sizes.get(label, 1) for label in group) for group in groups)
    return array.reshape(tuple(sizes.values())).transpose(tuple(order)).reshape(shape)


def _merged(terms: list[Outer], backend: Backend) -> Outer:
    """The terms of one weight in one set of rows, with the samples contiguous."""
    xp, lefts, rights = backend.xp, [term.left for term in terms], [one for *_, one, _ in terms if one is not None]
    if not rights:
        return terms[0]._replace(left=xp.ascontiguousarray(sum(lefts[1:], lefts[0])))
    return terms[0]._replace(left=_stacked(lefts, backend), right=_stacked(rights, backend))


def _stacked(factors: list[Array], backend: Backend) -> Array:
    """Unlike `concatenate`, this doesn't keep their order in memory."""
    total, start = backend.xp.empty((sum(map(len, factors)), *factors[0].shape[1:])), 0
    for factor in factors:
        total[start : start + len(factor)] = factor
        start += len(factor)
    return total
