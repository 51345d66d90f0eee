"""Problems with knobs: coordinates along which nothing is differentiated, integrated or imposed.

Such a problem is a family of smaller ones. They are solved at the nodes of a sparse grid, and interpolated.
"""
