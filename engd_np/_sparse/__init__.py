"""The matrix A of models on meshes, and its multifrontal QR factorisation.

`form.py` puts it behind `factor(damping).solve(r, g₀)`, `fronts.py` orders the elimination, and `multifrontal.py`
carries it out.
"""
