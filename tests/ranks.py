"""Starting a scenario of on_ranks.py under a real MPI."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def on_ranks(count, scenario, folder, *arguments):
    launcher = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if not (launcher and importlib.util.find_spec("mpi4py")):
        (pytest.fail if os.environ.get("ENGD_NP_REQUIRE_MPI") else pytest.skip)("mpi4py or mpiexec is not installed")
    script = Path(__file__).with_name("on_ranks.py")
    command = [launcher, "-n", str(count), sys.executable, script, scenario, folder, *arguments]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=120, stdin=subprocess.DEVNULL)
    assert finished.returncode == 0, finished.stderr
    assert finished.stdout.count("passed") == count
