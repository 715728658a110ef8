"""An HTTP CONNECT and SOCKS5 proxy that joins every client to one port on loopback."""

import select
import socket
from base64 import b64decode
from contextlib import suppress
from http.client import parse_headers
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Thread


class Tunnel(ThreadingTCPServer):
    """`asked` has the protocol, host:port and user:password that each client gave."""

    daemon_threads = True

    def __init__(self, target_port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.target, self.port, self.asked = ("127.0.0.1", target_port), self.server_address[1], []
        Thread(target=self.serve_forever, args=[0.01]).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(StreamRequestHandler):
    def handle(self):
        self.server.asked.append(self._socks() if self.rfile.read(1) == b"\5" else self._connect())
        with socket.create_connection(self.server.target) as target, suppress(ConnectionError):
            other = {self.request: target, target: self.request}
            while True:
                for ready in select.select(list(other), [], [])[0]:
                    if not (data := ready.recv(1 << 16)):
                        return
                    other[ready].sendall(data)

    def _connect(self):
        address = self.rfile.readline().split()[1].decode()
        login = parse_headers(self.rfile).get("Proxy-Authorization", "").removeprefix("Basic ")
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return "http", address, b64decode(login).decode()

    def _socks(self):
        """RFC 1928, for a named host, with RFC 1929's password."""
        self._counted()
        self.wfile.write(b"\5\2")
        self.rfile.read(1)
        login = f"{self._counted()}:{self._counted()}"
        self.wfile.write(b"\1\0")
        assert self.rfile.read(4) == b"\5\1\0\3"
        address = f"{self._counted()}:{int.from_bytes(self.rfile.read(2))}"
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        return "socks5", address, login

    def _counted(self):
        return self.rfile.read(self.rfile.read(1)[0]).decode()
