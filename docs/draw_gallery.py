"""Redraw the pictures of the README and of the examples: `python docs/draw_gallery.py`."""

import re
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

docs = Path(__file__).parent


def save(names, name, size):
    figure = names["axes"].figure
    figure.set_size_inches(size)
    figure.axes[0].locator_params(nbins=5)
    figure.savefig(docs / "images" / f"{name}.png", dpi=90)


def draw_readme():
    text, names = (docs.parent / "README.md").read_text(encoding="utf-8"), {}
    for block in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(block, names)
    save(names, "chaos", (8, 3.6))

    arguments = re.search(r"engd-np (bench .*) --out race", text)[1].split()
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "engd_np", *arguments, "--out", folder], check=True)
        shutil.copy(Path(folder, "figures", "01-poisson-2d.png"), docs / "images" / "engd-against-gd.png")


if __name__ == "__main__":
    draw_readme()
    for script in sorted((docs.parent / "examples").glob("*.py")):
        save(runpy.run_path(str(script)), script.stem, (4.4, 3.3))
