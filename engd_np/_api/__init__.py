"""The entry points, and the solution that they return."""
