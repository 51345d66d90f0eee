"""Eigenmodes on cells, by shift-invert Arnoldi iteration.

`eigenproblem.py` checks the form of a problem, `pencil.py` holds its matrices on one mesh, `spectrum.py` finds their
eigenvalues, and `search.py` refines the mesh. `engine.py` offers that to `eigenmodes`.
"""
