"""A real kubelet, containerd and runc, emulated by QEMU and joined to a sandbox cluster."""

import json
import signal
import socket
from pathlib import Path

from podwake.sandbox.process import Process, free_port
from tests.support.api import Api
from tests.support.real_node.disk import node_disk
from tests.support.real_node.images import busybox_image, tar
from tests.support.servers_busybox import static_busybox

NAME = "localhost"
"""The API server reaches a kubelet by its node's name, and QEMU forwards that port to the guest."""
HOST = "10.0.2.100"
"""Where the node and its pods find the forwarded ports. The address exists only inside QEMU."""
BUSYBOX = ("busybox:1", "busybox:2", "busybox:1.37.0-musl")

_BOOT_SECONDS = 600
_CONTAINERD = """version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "docker.io/library/busybox:1"
  disable_apparmor = true
  cni.bin_dir = "/usr/lib/cni"
"""
_CNI = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "type": "bridge",
    "isDefaultGateway": True,
    "ipam": {"type": "host-local", "subnet": "10.88.0.0/24"},
}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "cgroupDriver": "cgroupfs",
    "makeIPTablesUtilChains": False,
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "imageGCHighThresholdPercent": 100,  # An image that is removed cannot be pulled again.
    "runtimeRequestTimeout": "10m",
    "nodeStatusUpdateFrequency": "3s",
    "volumeStatsAggPeriod": "10s",
    "evictionHard": {"memory.available": "900Mi"},
    "evictionPressureTransitionPeriod": "5s",
    "shutdownGracePeriod": "30s",
}


class RealNode:
    """Runs a node of 2 GiB while entered. It starts a pod in 10 to 20 s, about four at a time.

    `images` maps names to an `Image` each; those in `BUSYBOX` are always there. The guest reaches
    the API server and, as `HOST:port`, each loopback port in `ports`, and nothing else.
    `kubelet` overrides fields of the KubeletConfiguration.
    """

    name = NAME

    def __init__(self, cluster, data_dir, *, images=None, ports=(), kubelet=None, cpus=1):
        self.cluster, self._api = cluster, Api(cluster)
        self._command_port, kubelet_port = free_port(), free_port()
        files = data_dir / "node.tar"
        files.write_bytes(
            self._files(images or {}, _KUBELET | {"port": kubelet_port} | (kubelet or {}))
        )
        network = [
            "user,model=virtio-net-pci,restrict=on",
            f"hostfwd=tcp:127.0.0.1:{kubelet_port}-:{kubelet_port}",
            *(
                f"guestfwd=tcp:{HOST}:{port}-cmd:socat - TCP:127.0.0.1:{port}"
                for port in (cluster.port, *ports)
            ),
        ]
        disk = node_disk()
        command = [
            *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-smp", str(cpus)),
            *("-m", "2048", "-nodefaults", "-display", "none", "-no-reboot"),
            *("-kernel", disk / "kernel", "-initrd", disk / "initrd"),
            *(
                "-append",
                "root=/dev/vda rw init=/init console=ttyS0 quiet mitigations=off panic=-1",
            ),
            *("-drive", f"file={disk / 'disk.img'},if=virtio,format=raw,snapshot=on"),
            *("-drive", f"file={files},if=virtio,format=raw,readonly=on"),
            *("-nic", ",".join(network)),
            *("-serial", "stdio"),
            *("-serial", f"tcp:127.0.0.1:{self._command_port},server=on,wait=off"),
        ]
        log = data_dir / "node.log"
        self.qemu = Process("qemu", command, log, ready=self._is_ready, stop_signal=signal.SIGKILL)

    def __enter__(self):
        try:
            self.qemu.start(_BOOT_SECONDS)
        except BaseException:
            self.qemu.stop()
            raise
        # The node lifecycle controller would lift the not-ready taint that a new node gets.
        self._api.patch("Node", NAME, {"spec": {"taints": None}})
        return self

    def __exit__(self, *_):
        self.qemu.stop()

    def run(self, command):
        """Start a one-line shell command in the guest. What it prints goes to `qemu.log`."""
        with socket.create_connection(("127.0.0.1", self._command_port), timeout=60) as port:
            port.sendall(f"{command}\n".encode())
            port.makefile("rb").readline()  # The guest's terminal echoes the line once it has it.

    def shut_down(self):
        """Announce a shutdown as logind does. The kubelet ends its pods, and the guest stays up."""
        signal_name = "org.freedesktop.login1.Manager.PrepareForShutdown"
        self.run(f"dbus-send --system /org/freedesktop/login1 {signal_name} boolean:true")

    def _is_ready(self):
        registered = "Successfully registered node" in self.qemu.output()
        return registered and self._api.condition("Node", NAME, "Ready").get("status") == "True"

    def _files(self, images, kubelet):
        kubeconfig = json.loads(self.cluster.kubeconfig_for("kubelet").read_text())
        server = {"server": f"https://{HOST}:{self.cluster.port}", "tls-server-name": "localhost"}
        kubeconfig["clusters"][0]["cluster"] |= server
        busybox = static_busybox()
        images = dict.fromkeys(BUSYBOX, busybox_image(busybox)) | images
        return tar(
            {
                "init.sh": Path(__file__).with_name("init.sh").read_bytes(),
                "busybox": busybox.read_bytes(),
                "containerd.toml": _CONTAINERD.encode(),
                "cni.json": json.dumps(_CNI).encode(),
                "kubelet.json": json.dumps(kubelet).encode(),
                "kubeconfig": json.dumps(kubeconfig).encode(),
            }
            | {f"images/{n}.tar": images[name].archive(name) for n, name in enumerate(images)}
        )
