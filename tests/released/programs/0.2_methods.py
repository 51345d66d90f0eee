"""The code blocks of methods.md, as released in 0.2."""

from dataclasses import replace
from engd_np import suite

case = suite.problems["decay"]
assert case.error(case.solve(replace(suite.methods["anagram"], cutoff=1e-6), max_iterations=20)) < 1e-12
