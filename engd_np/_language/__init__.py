"""What users write: expressions, unknowns, domains and terms."""

from .calculus import Integral, check_data, integral, is_leaf, is_pointwise, laplacian, leaves_of, sensitivity
from .chain_rule import STEP_FUNCTIONS
from .domains import Domain, Points
from .expressions import ZERO, Call, Constant, Coordinate, Data, Expression, Known, as_expression, known, walk
from .normals import normal, normal_derivative
from .shapes import Ball, Box, Polygon
from .terms import Energy, Problem, Residual, Term
from .unknowns import Field, FieldValue, Parameter, Unknown, unknowns_in

__all__ = [
    "STEP_FUNCTIONS",
    "ZERO",
    "Ball",
    "Box",
    "Call",
    "Constant",
    "Coordinate",
    "Data",
    "Domain",
    "Energy",
    "Expression",
    "Field",
    "FieldValue",
    "Integral",
    "Known",
    "Parameter",
    "Points",
    "Polygon",
    "Problem",
    "Residual",
    "Term",
    "Unknown",
    "as_expression",
    "check_data",
    "integral",
    "is_leaf",
    "is_pointwise",
    "known",
    "laplacian",
    "leaves_of",
    "normal",
    "normal_derivative",
    "sensitivity",
    "unknowns_in",
    "walk",
]
