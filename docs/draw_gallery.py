"""Redraw the pictures of the README, the manual and the examples: `python docs/draw_gallery.py [NAME ...]`."""

import re
import runpy
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

docs = Path(__file__).resolve().parent
README = docs.parent / "README.md"
BLOCK_AND_PICTURE = re.compile(r"```python\n(.*?)```\s*(?:!\[[^]]*\]\((?:docs/)?images/([^)]+)\.png\))?", re.DOTALL)
SIZES = {"chaos": (8, 3.6), "results-1": (11, 3)}
"""In inches, for the pictures of a page that are wider than the others."""


def save(names, name, size):
    figure = names["axes"].figure
    figure.set_size_inches(size)
    figure.axes[0].locator_params(axis="x", nbins=5)
    figure.savefig(docs / "images" / f"{name}.png", dpi=90)


def draw_page(page):
    """Run a page's code. A picture that follows a block is that of the block's `axes`."""
    names = {}
    for block, picture in BLOCK_AND_PICTURE.findall(page.read_text(encoding="utf-8")):
        exec(block, names)
        if picture:
            save(names, picture, SIZES.get(picture, (5.4, 3.8)))


def draw_race():
    arguments = re.search(r"engd-np (bench .* --out race)", README.read_text(encoding="utf-8"))[1].split()
    subprocess.run([sys.executable, "-m", "engd_np", *arguments], check=True)
    shutil.copy(Path("race", "figures", "01-poisson-2d.png"), docs / "images" / "engd-against-gd.png")


def draw_example(script):
    save(runpy.run_path(str(script)), script.stem, (4.4, 3.3))


if __name__ == "__main__":
    jobs = {page.stem: partial(draw_page, page) for page in (README, docs / "tutorial.md", docs / "results.md")}
    jobs |= {script.stem: partial(draw_example, script) for script in sorted((docs.parent / "examples").glob("*.py"))}
    jobs["race"] = draw_race
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for job in sys.argv[1:] or jobs:
            jobs[job]()
