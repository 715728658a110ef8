"""Programs that conda-forge lacks, unpacked from Debian's packages into the cache."""

import shutil

from podwake.sandbox.process import SandboxError, run
from podwake.sandbox.tools import cache_dir, install_once


def debian_program(package, program):
    if not shutil.which("apt-get"):
        raise SandboxError(f"{program} comes from Debian's {package}: install it on PATH")
    target = cache_dir() / f"debian-{package}"
    install_once(package, target, lambda into, _advance: _fetch(package, into))
    return next(target.glob(f"root/**/bin/{program}"))


def _fetch(package, into):
    # Package lists of our own need no root, and cannot be missing or out of date.
    (into / "lists" / "partial").mkdir(parents=True)
    apt = ["apt-get", "-o", f"Dir::State::Lists={into / 'lists'}", "-o", f"Dir::Cache={into}"]
    run("apt-get update", [*apt, "update"])
    run("apt-get download", [*apt, "download", package], cwd=into)
    run("dpkg-deb", ["dpkg-deb", "--extract", next(into.glob("*.deb")), into / "root"])
    shutil.rmtree(into / "lists")
    for index in into.glob("*.bin"):
        index.unlink()
