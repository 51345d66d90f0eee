"""Tangents in an argument that the samples share: the terms of the sum that a reverse rule would take."""

from collections.abc import Iterator, Sequence
from math import prod
from typing import Any

import numpy as np

from .._backend import Array, Backend
from .adjoints import Adjoint, NotRowwiseError
from .parts import Outer
from .products import UNIT, Subscripts
from .tape import Call, units


def arranged(array: Any, labels: str, groups: Sequence[str]) -> Any:
    """With one axis for each group of labels."""
    sizes = {label: size for label, size in zip(labels, array.shape, strict=True) if label != UNIT}
    order = [list(sizes).index(label) for group in groups for label in group if label in sizes]
    shape = tuple(prod(sizes.get(label, 1) for label in group) for group in groups)
    return array.reshape(tuple(sizes.values())).transpose(tuple(order)).reshape(shape)


def outer_products(
    call: Call, position: int, labels: Subscripts, adjoint: Adjoint, samples: str, backend: Backend
) -> Iterator[Outer]:
    """For each sample, the adjoint times the product's other factor. Their columns are the argument's entries."""
    own, result, shape = labels.operands[position], labels.result, call.parents[position].shape
    if call.is_elementwise:
        weights, other, others = call.unsummed_vjp(position, adjoint.weights), None, ""
    else:
        ((at, others),) = (item for item in labels.operands.items() if item[0] != position)
        weights, other = adjoint.weights, backend.asarray(call.args[at])
    owned = [label for label, size in zip(result, adjoint.owners.shape, strict=True) if size > 1]
    axes = [label for label in result if label != UNIT and label not in samples]
    looped = "".join(label for label in axes if label in own and (label in owned or label in others))
    outputs = "".join(label for label in axes if label in own and label not in looped)
    summed = "".join(label for label in axes if label not in own)
    inputs = "".join(label for label in own if label != UNIT and label not in result)
    has_inner_sum = not set(own + others) <= {UNIT, *result, *(set(own) & set(others))}
    if has_inner_sum or 0 < len(set(looped) & set(others)) < len(looped):
        raise NotRowwiseError
    entries = arranged(np.arange(prod(shape)).reshape(shape), own, [looped, outputs, inputs])
    rows = arranged(np.broadcast_to(adjoint.owners, call.shape), result, [looped, summed + outputs, samples])[:, 0]
    lefts = arranged(weights, result, [looped, summed, outputs, samples])
    if other is None:
        return map(Outer, rows, entries, lefts.sum(axis=1)[:, None] if summed else lefts)
    rights = arranged(other, others, [looped, summed, inputs, samples])
    return map(Outer, rows, entries, lefts, [*rights] * (len(entries) // len(rights)))


def by_entries(call: Call, position: int, adjoint: Adjoint, backend: Backend) -> Outer:
    """For any call: a forward pass through it alone, for each entry of the argument."""
    shape, (weights, owners) = call.parents[position].shape, adjoint
    others = tuple(axis for axis, length in enumerate(owners.shape) if length == 1)
    changes = (call.jvp({position: unit.reshape(shape)}) for unit in units(prod(shape), backend))
    terms = backend.xp.stack([(weights * change).sum(axis=others).ravel() for change in changes])
    return Outer(owners.ravel(), np.arange(len(terms))[:, None], terms[None])


def merged(terms: list[Outer], backend: Backend) -> Outer:
    """The uses of one argument in one set of rows."""
    lefts, rights = [term.left for term in terms], [term.right for term in terms if term.right is not None]
    if not (rights and terms[1:]):
        return terms[0]._replace(left=sum(lefts[1:], lefts[0]))
    return terms[0]._replace(left=_stacked(lefts, backend), right=_stacked(rights, backend))


def _stacked(factors: list[Array], backend: Backend) -> Array:
    """Unlike `concatenate`, this makes the samples contiguous."""
    total, start = backend.xp.empty((sum(map(len, factors)), *factors[0].shape[1:])), 0
    for factor in factors:
        total[start : start + len(factor)] = factor
        start += len(factor)
    return total
