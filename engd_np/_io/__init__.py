"""The record of a solution, its file, and how that file recognises its problem."""
