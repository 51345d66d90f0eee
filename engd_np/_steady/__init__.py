"""The engine for a problem that is solved over its whole domain at once, on cells or on networks."""
