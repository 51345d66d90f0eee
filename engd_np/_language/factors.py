"""The intervals by which a domain is multiplied, however it was written, and the domain without them."""

from collections.abc import Collection

from .._geometry import Bounds
from .domains import Domain
from .shapes import Box

_COMBINATIONS = ("union", "intersection", "difference")


def _construction(domain: Domain) -> str:
    return getattr(domain, "_construction", "")


def intervals_in(domain: Domain) -> Bounds:
    """Return each coordinate for which the domain is an interval times a domain of the others."""
    construction = _construction(domain)
    if construction == "box":
        return domain._bounds
    if construction == "face":
        return {name: (low, high) for name, (low, high) in domain._bounds.items() if low < high}
    if construction == "product":
        left, right = map(intervals_in, domain._factors)
        return {**left, **right}
    if construction in _COMBINATIONS:
        first, *others = map(intervals_in, domain._recipe[1])
        return {name: ends for name, ends in first.items() if all(other.get(name) == ends for other in others)}
    return {}


class Remainders:
    """Domains without some of their intervals. It is None where nothing is left, and one domain always gives one."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = set(names)
        self._found: dict[Domain, Domain | None] = {}

    def __call__(self, domain: Domain) -> Domain | None:
        if self._names.isdisjoint(domain._names):
            return domain
        if domain not in self._found:
            self._found[domain] = None if self._names >= set(domain._names) else self._rebuilt(domain)
        return self._found[domain]

    def _rebuilt(self, domain: Domain) -> Domain:
        build, parts, options = domain._recipe
        if _construction(domain) == "box":
            return Box(**{name: ends for name, ends in options.items() if name not in self._names})
        left = [remainder for part in parts if (remainder := self(part)) is not None]
        rebuilt: Domain = left[0] if len(left) < len(parts) else build(*left, **options)
        return rebuilt
