"""The outer loop of a solve, in which a phase reviews the run and may change its objective."""
