"""The error of a scalar equation of second order in any dimension, by the formula of Feynman and Kac.

Newton's correction δ solves a:∇²δ + b·∇δ + c·δ = −r, with the linearised conditions. At any one point, δ is a mean
over the paths of the diffusion dX = b·dt + √(2a)·dW, which have the weight exp(∫c·dt): that of the residual r along
the path, and of the condition's residual where it ends. Time is a coordinate like any other. It has a drift, towards
the start, and no diffusion.

`equation.py` recognises such a problem, `operator.py` gives its coefficients and `walls.py` its boundary. `walk.py`
follows the paths, and `estimate.py` turns their sums into evidence.
"""
