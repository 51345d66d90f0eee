"""Neural networks as models of a field, and the phases that train them.

`shallow.py` and `deep.py` give their derivatives. `training.py` decides when to add points, to rescale or to grow.
"""
