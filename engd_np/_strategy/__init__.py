"""What changes the objective between runs of the loop, and the verdict at the end."""

from .course import Course
from .fitting import fitted
from .plan import Plan, Workshop, model_of, quadrature, start_of, weighted
from .stage import Candidate, Notes, Snapshot
from .start import Inherited, first_plan, first_theta, settle
from .statement import Role, Statement
from .statistics import Sample, parameter_errors, standard_errors
from .units import Probe
from .verdict import HOLDS, Review, unrest

__all__ = [
    "HOLDS",
    "Candidate",
    "Course",
    "Inherited",
    "Notes",
    "Plan",
    "Probe",
    "Review",
    "Role",
    "Sample",
    "Snapshot",
    "Statement",
    "Workshop",
    "first_plan",
    "first_theta",
    "fitted",
    "model_of",
    "parameter_errors",
    "quadrature",
    "settle",
    "standard_errors",
    "start_of",
    "unrest",
    "weighted",
]
