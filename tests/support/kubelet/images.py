"""Stand-ins for container images, made of this machine's files. Nothing is ever pulled."""

import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from podwake.sandbox.process import SandboxError, run

PATH = "/opt/host/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_LIBRARIES = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache")
_PROGRAMS = ("/bin", "/sbin", "/usr", "/etc/alternatives")


@dataclass(frozen=True)
class Image:
    """An otherwise empty root with `files` mounted read-only and `links` made, by inner path."""

    files: Mapping[str, Path] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)
    entrypoint: tuple[str, ...] = ()


def host(*entrypoint: str) -> Image:
    """The system's programs, with our own Python as `python` and the `node` on PATH."""
    python = Path(sys.executable).resolve()
    files = _existing(*_PROGRAMS, *_LIBRARIES, sys.base_prefix, str(python))
    if node := shutil.which("node"):
        files["/opt/host/bin/node"] = Path(node)
    links = {f"/opt/host/bin/{name}": str(python) for name in ("python", "python3")}
    return Image(files, links, entrypoint)


def busybox(binary: Path) -> Image:
    """Only a statically linked busybox, as /bin/busybox and under each of its commands' names."""
    commands = set(run("busybox", [binary, "--list"]).split()) - {"busybox"}
    return Image({"/bin/busybox": binary}, {f"/bin/{name}": "busybox" for name in commands})


def only(*programs: str) -> Image:
    """Shared libraries and these programs from PATH, in /bin: no shell unless one is named."""
    files = _existing(*_LIBRARIES)
    for program in programs:
        if (found := shutil.which(program)) is None:
            raise SandboxError(f"{program} is not on PATH, so cannot be put in an image")
        files[f"/bin/{program}"] = Path(found)
    return Image(files)


def packaged(shell: Path, *programs: Path) -> Image:
    """Busybox and these programs, each with the conda environment that it is in."""
    base = busybox(shell)
    prefixes = (str(program.parents[1]) for program in programs)
    links = {f"/opt/host/bin/{program.name}": str(program) for program in programs}
    return Image({**base.files, **_existing(*_LIBRARIES, *prefixes)}, {**base.links, **links})


def _existing(*paths: str) -> dict[str, Path]:
    return {path: Path(path) for path in paths if Path(path).exists()}
