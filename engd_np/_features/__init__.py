"""The one detector of narrow features: peaks, bands, fronts and switches, in coordinates and in unknowns alike.

Samples miss a feature that is narrower than their gaps. Interval arithmetic doesn't, as it encloses all the values of
a formula over a box. `gauges.py` picks the subexpressions that can make such a feature, `enclosures.py` encloses them,
and `search.py` divides the boxes over which they change much. A function that is only `known` has no enclosure, so
`sampled.py` can only look at it closely. `given.py` sums up what a mesh or a march must know beforehand.
"""

from .gauges import by_depth, excess_of, gauges_of, is_rough, is_switch
from .given import OFF_BREAK, Given, distinct
from .search import MOST_BOXES, Boxes, Features, Sampler, features_of
