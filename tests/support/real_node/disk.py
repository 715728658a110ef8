"""The emulated node's kernel and disk: a small Debian with containerd, runc and a kubelet."""

import hashlib
import os
import shutil

from podwake.sandbox.process import SandboxError, run
from podwake.sandbox.tools import cache_dir, environment, install_once

_HOST_PACKAGES = {
    "qemu-system-x86_64": "qemu-system-x86",
    "socat": "socat",
    "mmdebstrap": "mmdebstrap",
    "mkfs.ext4": "e2fsprogs",
}
_GUEST_PACKAGES = (
    *("linux-image-cloud-amd64", "kmod", "mount", "iproute2", "iptables"),
    *("containerd", "runc", "containernetworking-plugins"),
    *("dbus", "elogind"),  # The kubelet learns of a shutdown from logind.
)
_KUBELET = ("kubernetes-node 1.34.*",)
# All else comes from the second drive, a tar made at each boot, so the cached disk seldom changes.
_INIT = "#!/bin/sh\nmkdir /node && tar -C /node -xf /dev/vdb && exec sh /node/init.sh\n"


def node_disk():
    """The directory of `kernel`, `initrd` and `disk.img`, which are built on first use."""
    _install_host_packages()
    digest = hashlib.sha256(repr((_GUEST_PACKAGES, _KUBELET, _INIT)).encode()).hexdigest()[:8]
    return install_once("the node's disk", cache_dir() / f"real-node-{digest}", _build)


def _install_host_packages():
    missing = [package for program, package in _HOST_PACKAGES.items() if not shutil.which(program)]
    if not missing:
        return
    if os.geteuid() or not shutil.which("apt-get"):
        raise SandboxError(f"the real node needs Debian's {', '.join(missing)}: install them")
    run("apt-get update", ["apt-get", "update"])
    run("apt-get install", ["apt-get", "install", "--yes", "--no-install-recommends", *missing])


def _build(into, _advance):
    root = into / "root"
    packages = f"--include={','.join(_GUEST_PACKAGES)}"
    run("mmdebstrap", ["mmdebstrap", "--variant=apt", packages, "bookworm", root])
    shutil.copy(environment("kubelet", _KUBELET) / "bin" / "kubelet", root / "usr" / "bin")
    (root / "init").write_text(_INIT)
    (root / "init").chmod(0o755)
    shutil.copy(next(root.glob("boot/vmlinuz-*")), into / "kernel")
    shutil.copy(next(root.glob("boot/initrd.img-*")), into / "initrd")
    run("mkfs.ext4", ["mkfs.ext4", "-q", "-d", root, into / "disk.img", "4G"])
    shutil.rmtree(root)
