"""Initial-value problems, solved in one window of time after another by Radau IIA collocation.

`recognition.py` finds them, `marching.py` chooses the windows, and `lumped.py` and `distributed.py` solve one window,
without and with space. `shooting.py` fits parameters across them. `engines.py` offers both to `solve`.
"""
