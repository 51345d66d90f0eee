"""Energies on continuous cells: ENGD as the hp finite element method, on boxes that the domain's boundary may cut.

`engine.py` solves on one mesh after another. `space.py` has the continuous functions, `objective.py` the energy with
its conditions, and `newton.py` finds its minimum. `indicators.py` and `refinement.py` choose the next mesh.
`balance.py` makes the flux through the walls agree with the forces on them, which `forces.py` collects.
"""
