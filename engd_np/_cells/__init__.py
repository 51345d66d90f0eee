"""Polynomials on cells, with hp-adaptive collocation.

`polynomials.py` is the model. `start.py` lays the first meshes, `indicators.py` reads how well they resolve a solution,
`refinement.py` chooses the next ones, `transfer.py` moves the fields there, and `correction.py` estimates the error.
"""
