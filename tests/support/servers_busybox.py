"""A statically linked busybox, to stand in for the busybox image."""

import shutil
import subprocess
from pathlib import Path

from tests.support.debian import debian_program


def static_busybox():
    found = shutil.which("busybox")
    # ldd fails on a program that needs no libraries.
    if found and subprocess.run(["ldd", found], capture_output=True).returncode:
        return Path(found)
    return debian_program("busybox-static", "busybox")
