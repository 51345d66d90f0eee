"""Solution files, and how they recognise their problems."""

from .atomic import check_writable, replacing
from .files import PathLike, expect, read, write
from .record import Record, Signature
from .signature import difference, sign
