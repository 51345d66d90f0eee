"""What users write: expressions, unknowns, domains and terms."""

from .calculus import Integral, check_data, integral, laplacian
from .chain_rule import STEP_FUNCTIONS
from .domains import Domain, Points
from .expressions import (
    ZERO,
    Call,
    Constant,
    Coordinate,
    Data,
    Expression,
    Known,
    as_expression,
    coordinate,
    is_pointwise,
    known,
    walk,
)
from .leaves import Sensitivities, leaves_of
from .normals import normal, normal_derivative
from .shapes import Ball, Box, Polygon
from .terms import Energy, Problem, Residual, Term
from .unknowns import Field, FieldValue, Parameter, Unknown, unknowns_in
