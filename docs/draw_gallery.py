"""Redraw the pictures of the examples: `python docs/draw_gallery.py`."""

import runpy
from pathlib import Path

docs = Path(__file__).parent
for script in sorted((docs.parent / "examples").glob("*.py")):
    figure = runpy.run_path(str(script))["axes"].figure
    figure.set_size_inches(4.4, 3.3)
    figure.axes[0].locator_params(nbins=5)
    figure.savefig(docs / "images" / f"{script.stem}.png", dpi=90)
