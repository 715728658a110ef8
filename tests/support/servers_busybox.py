"""A statically linked busybox, to stand in for the busybox image."""

import shutil
import subprocess
from pathlib import Path

from podwake.sandbox.process import SandboxError, run
from podwake.sandbox.tools import cache_dir, install_once


def static_busybox():
    found = shutil.which("busybox")
    # ldd fails on a program that needs no libraries.
    if found and subprocess.run(["ldd", found], capture_output=True).returncode:
        return Path(found)
    if not shutil.which("apt-get"):
        raise SandboxError("no statically linked busybox is on PATH: install one")
    directory = install_once("busybox", cache_dir() / "busybox", _fetch)
    return next(directory.glob("root/**/bin/busybox"))


def _fetch(into, _advance):
    # Package lists of our own need no root, and cannot be missing or out of date.
    (into / "lists" / "partial").mkdir(parents=True)
    apt = ["apt-get", "-o", f"Dir::State::Lists={into / 'lists'}", "-o", f"Dir::Cache={into}"]
    run("apt-get update", [*apt, "update"])
    run("apt-get download", [*apt, "download", "busybox-static"], cwd=into)
    run("dpkg-deb", ["dpkg-deb", "--extract", next(into.glob("*.deb")), into / "root"])
    shutil.rmtree(into / "lists")
    for index in into.glob("*.bin"):
        index.unlink()
