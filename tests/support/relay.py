"""A TCP relay on loopback: a network link that can stall, or a load balancer."""

import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer


class Relay(ThreadingTCPServer):
    """Joins each new connection to the port that `choose()` returns."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, choose):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.choose, self.port = choose, self.server_address[1]
        self.flowing = threading.Event()
        self.flowing.set()
        threading.Thread(target=self.serve_forever, args=[0.05]).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @contextmanager
    def stalled(self):
        """Connections stay open, and their bytes arrive afterwards."""
        self.flowing.clear()
        try:
            yield
        finally:
            self.flowing.set()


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
                self.server.flowing.wait()
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)


def link_to_etcd(cluster):
    """Before the start: put a relay between the cluster's first API server and etcd."""
    link = Relay(lambda: int(cluster.etcd_url.rpartition(":")[2]))
    direct, relayed = (
        f"--etcd-servers={url}" for url in (cluster.etcd_url, f"http://127.0.0.1:{link.port}")
    )
    cluster.api.command = [relayed if flag == direct else flag for flag in cluster.api.command]
    return link
