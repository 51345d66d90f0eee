"""The errors that the library's problems must reach with no options. The tests hold them too."""

APPLIED = {
    "predator-prey": 1e-6,
    "plate": 1e-3,
    "beam": 1e-8,
    "advection": 1e-6,
    "two-materials": 1e-7,
    "reaction-rate": 1e-6,
    "fokker-planck": 1e-6,
    "eigenvalue": 1e-8,
    "l-shape": 1e-4,
    "cooling-slab": 1e-3,
    "minimal-surface": 1e-7,
}
