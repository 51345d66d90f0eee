"""Unknown coefficients and sources: Gauss-Newton steps on them alone, under a Gaussian prior that the evidence sets.

The other fields are the states. For each trial they are solved on cells, as in any forward problem.
"""
