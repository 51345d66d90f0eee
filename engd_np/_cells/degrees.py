"""The degrees that cells get, by dimension."""

LOW_DEGREES = {1: 16, 2: 10, 3: 6}
"""Where a first mesh has many cells, each gets so many."""
FIRST_DEGREES = {1: 24, 2: 18, 3: 10}
"""One such cell solves a smooth problem, in milliseconds."""
MOST_DEGREES = {1: 32, 2: 22, 3: 14}
"""Beyond these, two cells cost less than one."""
