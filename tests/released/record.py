"""Save a sample of each case, and its values, for a new format: `python -m released.record FOLDER`, in `tests`."""

import json
import sys
from pathlib import Path
from time import sleep

import engd_np as engd

from .cases import CASES, branch, values


def crash_at(iteration):
    def callback(state):
        if state.iteration == iteration - 1:
            sleep(2.1)  # so that a checkpoint is due
        elif state.iteration == iteration:
            raise InterruptedError

    return callback


if __name__ == "__main__":
    folder, expected = Path(sys.argv[1]), {}
    folder.mkdir()
    for name, (_, run) in CASES.items():
        path = folder / f"{name}.npz"
        if name.endswith("checkpoint"):
            try:
                run(checkpoint=path, callback=crash_at(run().iterations))
            except InterruptedError:
                expected[name] = values(name, engd.load(path))
        else:
            (solution := run()).save(path)
            expected[name] = values(name, solution)
    (followed := branch()).save(folder / "branch.npz")
    expected["branch"] = {"text": str(followed), "solutions": [values("constant", one) for one in followed.solutions]}
    (folder / "values.json").write_text(json.dumps(expected) + "\n", encoding="utf-8")
