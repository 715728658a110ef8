"""Container images made here from statically linked programs, since the node can pull none."""

import hashlib
import io
import json
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from podwake.sandbox.process import run


@dataclass(frozen=True)
class Image:
    """`files` and `links` are keyed by their path inside the image."""

    files: Mapping[str, Path]
    entrypoint: Sequence[str] = ()
    command: Sequence[str] = ()
    links: Mapping[str, str] = field(default_factory=dict)

    def archive(self, name):
        """The image as `docker save` would write it."""
        files = {inner: source.read_bytes() for inner, source in self.files.items()}
        layer = tar(files, self.links, writable=["tmp"])
        config = {
            "architecture": "amd64",
            "os": "linux",
            "config": {
                "Env": ["PATH=/usr/local/bin:/usr/bin:/bin"],
                "Entrypoint": list(self.entrypoint),
                "Cmd": list(self.command),
            },
            "rootfs": {
                "type": "layers",
                "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"],
            },
        }
        manifest = [{"Config": "config.json", "Layers": ["layer.tar"], "RepoTags": [name]}]
        return tar(
            {
                "layer.tar": layer,
                "config.json": json.dumps(config).encode(),
                "manifest.json": json.dumps(manifest).encode(),
            }
        )


def busybox_image(busybox, files=None, entrypoint=()):
    """Busybox's commands and these files. By default it waits, and exits 0 on SIGTERM."""
    applets = set(run("busybox", [busybox, "--list"]).split()) - {"busybox"}
    return Image(
        {"/bin/busybox": busybox, **(files or {})},
        entrypoint,
        () if entrypoint else ("sh", "-c", "trap 'exit 0' TERM; sleep 999999 & wait"),
        {f"/bin/{applet}": "busybox" for applet in sorted(applets)},
    )


def tar(files, links=None, writable=()):
    """An archive of these executable files, symbolic links and world-writable directories."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:

        def add(name, kind, mode, content=b"", target=""):
            entry = tarfile.TarInfo(name.lstrip("/"))
            entry.type, entry.mode, entry.size, entry.linkname = kind, mode, len(content), target
            archive.addfile(entry, io.BytesIO(content))

        for name in writable:
            add(name, tarfile.DIRTYPE, 0o1777)
        for name, content in files.items():
            add(name, tarfile.REGTYPE, 0o755, content)
        for name, target in (links or {}).items():
            add(name, tarfile.SYMTYPE, 0o777, target=target)
    return buffer.getvalue()
