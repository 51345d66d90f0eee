from ._library import problems
