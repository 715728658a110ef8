"""A TCP relay on loopback: a network link that can stall, or a load balancer."""

import os
import signal
import socket
import sys
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from podwake.sandbox.process import Process, free_port


class Relay(ThreadingTCPServer):
    """Joins each new connection to the port that `choose()` returns."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, choose, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.choose, self.port = choose, self.server_address[1]
        threading.Thread(target=self.serve_forever, args=[0.05]).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseRequestHandler):
    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.choose())) as to:
            back = threading.Thread(target=self._copy, args=(to, self.request), daemon=True)
            back.start()
            self._copy(self.request, to)
            back.join()

    def _copy(self, source, target):
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)


class EtcdLink(Process):
    """Before the start: a relay between the cluster's first API server and etcd.

    It has a process of its own, so that a busy test does not slow the server down.
    """

    def __init__(self, cluster):
        port, etcd = free_port(), cluster.etcd_url
        command = [sys.executable, "-P", __file__, str(port), etcd.rpartition(":")[2]]
        super().__init__("relay", command, cluster.data_dir / "relay.log", ready="listening")
        direct, relayed = (f"--etcd-servers={url}" for url in (etcd, f"http://127.0.0.1:{port}"))
        cluster.api.command = [relayed if flag == direct else flag for flag in cluster.api.command]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    @contextmanager
    def stalled(self):
        """Connections stay open, and their bytes arrive afterwards."""
        os.kill(self.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self.pid, signal.SIGCONT)


if __name__ == "__main__":
    with Relay(lambda: int(sys.argv[2]), int(sys.argv[1])):
        print("listening", flush=True)
        signal.pause()
