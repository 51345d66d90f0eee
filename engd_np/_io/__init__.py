"""Solution files, and how they recognise their problems."""

from .atomic import replacing
from .files import PathLike, check_path, expect, read, write
from .record import Record, Signature
from .signature import difference, sign
