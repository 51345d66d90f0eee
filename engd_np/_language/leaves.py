"""An expression as a pointwise function of its leaves: field derivatives, parameters and integrals."""

from collections.abc import Callable, Iterable

import numpy as np

from .chain_rule import STEP_FUNCTIONS
from .expressions import ONE, ZERO, Call, Expression, walk


def _is_varying_call(node: Expression) -> bool:
    return node._varies and isinstance(node, Call)


def leaves_of(expression: Expression) -> list[Expression]:
    return [node for node in walk([expression], _is_varying_call) if node._varies and not isinstance(node, Call)]


def has_slope(expression: Expression) -> bool:
    """Return whether an unknown enters it otherwise than through a step."""
    sloped: set[Expression] = set()
    for node in walk([expression], _is_varying_call):
        if isinstance(node, Call):
            args = node._args[1:] if node._function is np.where else node._args
            is_sloped = node._function not in STEP_FUNCTIONS and not sloped.isdisjoint(args)
        else:
            is_sloped = node._varies
        if is_sloped:
            sloped.add(node)
    return expression in sloped


class Sensitivities:
    """Derivatives in the leaves. Those of a subexpression are found once, for all its leaves together."""

    def __init__(self) -> None:
        self._found: dict[Expression, dict[Expression, Expression]] = {}

    def _is_new(self, node: Expression) -> bool:
        return _is_varying_call(node) and node not in self._found

    def of(self, expression: Expression) -> dict[Expression, Expression]:
        """Return ∂ expression / ∂ leaf, with the other leaves fixed. A leaf that it lacks is left out."""
        for node in walk([expression], self._is_new):
            if self._is_new(node):
                self._found[node] = self._chain(node)
            else:
                self._found.setdefault(node, {node: ONE} if node._varies else {})
        return self._found[expression]

    def _chain(self, call: Expression) -> dict[Expression, Expression]:
        assert isinstance(call, Call)
        inner = [self._found[arg] for arg in call._args]
        slopes = {leaf: slope for of_arg in inner for leaf, slope in of_arg.items()}
        # A sum leaves its first term's derivatives as they are, so a long one makes no more nodes than it has.
        for leaf in inner[1] if call._function in (np.add, np.subtract) else slopes:
            slopes[leaf] = call._chain([of_arg.get(leaf, ZERO) for of_arg in inner])
        return slopes

    def single(self, expression: Expression, leaf: Expression) -> Expression:
        """Return the derivative in one leaf alone."""
        slopes: dict[Expression, Expression] = {}
        for node in walk([expression], self._is_new):
            if isinstance(node, Call) and self._is_new(node):
                slopes[node] = node._chain([slopes[arg] for arg in node._args])
            else:
                slopes[node] = ONE if node is leaf else self._found.get(node, {}).get(leaf, ZERO)
        return slopes[expression]


def with_leaves(expression: Expression, replacement: Callable[[Expression], Expression]) -> Expression:
    """Return it with other expressions for its fields' values and its parameters, also inside integrals."""
    done: dict[Expression, Expression] = {}
    for node in walk([expression], lambda node: any(arg._varies for arg in node._args)):
        if any(arg._varies for arg in node._args):
            done[node] = node._maker()(*(done[arg] for arg in node._args))
        else:
            done[node] = replacement(node) if node._varies else node
    return done[expression]


def rebuilt(expression: Expression, replacement: Callable[[Expression, Expression], Expression]) -> Expression:
    """Return it with any nodes replaced. `replacement` takes each as it was, and with its new arguments."""
    done: dict[Expression, Expression] = {}
    for node in walk([expression]):
        args = [done[arg] for arg in node._args]
        is_same = all(new is old for new, old in zip(args, node._args, strict=True))
        done[node] = replacement(node, node if is_same else node._maker()(*args))
    return done[expression]


def moving_jumps(expressions: Iterable[Expression]) -> list[Call]:
    """Return the calls that jump where an unknown says, so that their derivatives lack an impulse."""
    return [node for node in walk(expressions) if isinstance(node, Call) and node._varies and node._is_discontinuous]
