"""A single-sign-on proxy that ends TLS and serves the console under a path."""

import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3

from podwake.console.guard import PROXY_SECRET
from podwake.sandbox.certificate import self_signed

_PREFIX = "/tools/podwake"


@contextmanager
def sign_in_proxy(upstream, directory, user, secret):
    """Yields the console's URL, at which every visitor is `user`."""

    class Forward(BaseHTTPRequestHandler):
        def do_GET(self):
            if not self.path.startswith(f"{_PREFIX}/"):
                return self.send_error(404)
            headers = {"Host": self.headers["Host"], "X-Forwarded-User": user, PROXY_SECRET: secret}
            url = upstream + self.path.removeprefix(_PREFIX)
            answer = urllib3.request("GET", url, headers=headers, retries=False, timeout=60)
            self.send_response_only(answer.status)
            for header in answer.headers.items():
                self.send_header(*header)
            self.end_headers()
            return self.wfile.write(answer.data)

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*self_signed(directory))
    with ThreadingHTTPServer(("127.0.0.1", 0), Forward) as server:
        server.socket = tls.wrap_socket(
            server.socket, server_side=True, do_handshake_on_connect=False
        )
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}{_PREFIX}/"
        finally:
            server.shutdown()
