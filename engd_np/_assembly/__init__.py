"""From a problem's statement and a discretisation to an objective, on either backend.

`statement.py` reads the structure of a problem. `program.py` and `evaluator.py` compile its terms, `sampling.py` binds
them to points, and `terms.py` makes the objective of them. `assembler.py` does all of that for a discretisation.
"""
