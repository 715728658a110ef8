"""What workflow steps talk to, on loopback: a real S3 server, and a web server."""

import base64
import hashlib
import json
import os
import signal
import ssl
import subprocess
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from podwake.sandbox.process import Process, free_port, is_free, run
from tests.support.api import POD_SPEC
from tests.support.tools import tool
from tests.support.waiting import eventually

USER, PASSWORD = "tester", "not-a-real-secret"
BUCKET = "artifacts"


class S3:
    """SeaweedFS, with one bucket that only `USER` may use."""

    def __init__(self, directory):
        self.port = free_port()
        keys = [{"accessKey": USER, "secretKey": PASSWORD}]
        identity = {
            "name": USER,
            "credentials": keys,
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (config := directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = [
            *(tool("weed"), "server", f"-dir={directory}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *("-master.telemetry=false", "-master.volumeSizeLimitMB=8", "-volume.max=20"),
            *("-master.peers=none", "-volume.minFreeSpace=0"),
            *("-s3", f"-s3.config={config}", f"-s3.port={self.port}", "-s3.port.iceberg=0"),
            *(f"-{part}.port={free_port()}" for part in ("master", "volume", "filer")),
            *(f"-{part}.port.grpc={free_port()}" for part in ("master", "volume", "filer", "s3")),
        ]
        self._process = Process(
            "seaweedfs",
            command,
            directory / "log",
            ready=lambda: not is_free(self.port),
            stop_signal=signal.SIGKILL,
            cwd=directory,
        )

    def __enter__(self):
        self._process.start()
        eventually(lambda: self._rclone("rcat", "ready", data=b"x", check=False).returncode, 0)
        return self

    def __exit__(self, *_):
        self._process.stop()

    def settings(self, host="127.0.0.1"):
        """As Argo takes them, with the keys in the Secret `login`."""
        return {
            "endpoint": f"{host}:{self.port}",
            "bucket": BUCKET,
            "insecure": True,
            "accessKeySecret": {"name": "login", "key": "user"},
            "secretKeySecret": {"name": "login", "key": "password"},
        }

    def get(self, key):
        return self._rclone("cat", key).stdout

    def put(self, key, data):
        self._rclone("rcat", key, data=data)

    def keys(self, prefix):
        return sorted(
            self._rclone("lsf", prefix, "-R", "--files-only").stdout.decode().splitlines()
        )

    def _rclone(self, verb, key, *options, data=None, check=True):
        env = {
            "RCLONE_CONFIG": os.devnull,
            "RCLONE_S3_PROVIDER": "Other",
            "RCLONE_S3_ENDPOINT": f"http://127.0.0.1:{self.port}",
            "RCLONE_S3_ACCESS_KEY_ID": USER,
            "RCLONE_S3_SECRET_ACCESS_KEY": PASSWORD,
        }
        command = [tool("rclone"), verb, f":s3:{BUCKET}/{key}", *options]
        return subprocess.run(command, env=env, input=data, capture_output=True, check=check)


def add_login(api):
    """With the line ends that `echo | base64` leaves."""
    data = {"user": f"{USER}\n", "password": f"{PASSWORD}\n"}
    api.call("POST", api.path("Secret"), {"metadata": {"name": "login"}, "stringData": data})


def add_repository(api, settings):
    notes = {"workflows.argoproj.io/default-artifact-repository": "default"}
    metadata = {"name": "artifact-repositories", "annotations": notes}
    body = {"metadata": metadata, "data": {"default": json.dumps(settings)}}
    api.call("POST", api.path("ConfigMap"), body)


@contextmanager
def injecting(api, containers):
    """A mutating webhook that adds containers to the pods that have the label `inject`."""
    patch = [{"op": "add", "path": "/spec/containers/-", "value": one} for one in containers]

    class Inject(_Handler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            response = {
                "uid": review.pop("request")["uid"],
                "allowed": True,
                "patchType": "JSONPatch",
            }
            response["patch"] = base64.b64encode(json.dumps(patch).encode()).decode()
            self._send(200, json.dumps(review | {"response": response}).encode(), {})

    server, certificate = Web(None, Inject), api.cluster.certificate
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    server.socket = context.wrap_socket(server.socket, server_side=True)
    authority = base64.b64encode(certificate.read_bytes()).decode()
    webhook = {
        "name": "inject.test.example",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": f"https://{server.host}", "caBundle": authority},
        "objectSelector": {"matchLabels": {"inject": "true"}},
        "rules": [
            {
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "resources": ["pods"],
                "operations": ["CREATE"],
            }
        ],
    }
    where = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
    trial = {"metadata": {"name": "trial", "labels": {"inject": "true"}}, "spec": POD_SPEC}
    with server.serving():
        api.call("POST", where, {"metadata": {"name": api.namespace}, "webhooks": [webhook]})
        eventually(
            lambda: api.call("POST", api.path("Pod"), trial, dryRun="All")["spec"]["containers"][1:]
        )
        yield
        api.call("DELETE", f"{where}/{api.namespace}")


class Web(ThreadingHTTPServer):
    """Serves `files` by path, and repositories under /git. All but /v2 and /open need `USER`."""

    def __init__(self, directory, handler=None):
        super().__init__(("127.0.0.1", 0), handler or _Handler)
        self.directory, self.files, self.requests = directory, {}, []
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"

    @contextmanager
    def serving(self):
        Thread(target=self.serve_forever, daemon=True).start()
        with self:
            yield self
            self.shutdown()

    def git(self, repository, *args):
        (directory := self.directory / repository).mkdir(exist_ok=True)
        author = "-c", "user.name=test", "-c", "user.email=test@example.com"
        return run("git", [tool("git"), *author, *args], cwd=directory).strip()

    def add_image(self, name, **config):
        """Make it a registry that has this image's configuration. Returns the image's name."""
        blob = json.dumps({"architecture": "amd64", "os": "linux", "config": config}).encode()
        digest = f"sha256:{hashlib.sha256(blob).hexdigest()}"
        kind = "application/vnd.oci.image.config.v1+json"
        described = {"mediaType": kind, "digest": digest, "size": len(blob)}
        manifest = {"schemaVersion": 2, "config": described, "layers": []}
        self.files |= {
            "/v2/": b"{}",
            f"/v2/{name}/manifests/1": json.dumps(manifest).encode(),
            f"/v2/{name}/blobs/{digest}": blob,
        }
        return f"{self.host}/{name}:1"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        if self.rfile.peek(1)[:1].isalpha():  # crane tries TLS first
            super().handle()

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path, self.headers, body))
        login = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        if not self.path.startswith(("/v2", "/open")) and self.headers["Authorization"] != login:
            return self._send(401, b"", {"WWW-Authenticate": "Basic"})
        if self.path.startswith("/git/"):
            return self._git(body)
        if self.command == "PUT":
            self.server.files[self.path] = body
        if (found := self.server.files.get(self.path)) is None:
            return self._send(404, b"no such file", {})
        kind = "application/vnd.oci.image.manifest.v1+json" if "/manifests/" in self.path else "a/b"
        return self._send(200, found, {"content-type": kind})

    do_GET = do_PUT = do_POST = answer

    def _git(self, body):
        path, _, query = self.path.removeprefix("/git").partition("?")
        env = {
            "GIT_PROJECT_ROOT": str(self.server.directory),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        done = subprocess.run(
            [tool("git"), "http-backend"], env=env, input=body, capture_output=True
        )
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self._send(int(headers.pop("Status", "200")[:3]), content, headers)

    def _send(self, status, body, headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
