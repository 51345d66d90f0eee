"""`minimize` and `least_squares`: the method on plain functions of an array.

`objective.py` checks the functions and freezes them into an objective, `points.py` evaluates that, and `engine.py`
runs a method on it.
"""
