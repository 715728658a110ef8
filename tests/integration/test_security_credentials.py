"""The forms that a kubeconfig takes, each against the real API server."""

import asyncio
import json
import tempfile
from base64 import b64encode, urlsafe_b64encode

import pytest
import uvloop

from podwake.errors import ApiError, PodwakeError
from podwake.kube import credentials, kubeconfig, plugin
from podwake.kube.writable import WritableClient
from podwake.sandbox.certificate import self_signed
from tests.support.cluster import Cluster
from tests.support.step_servers import Web
from tests.support.tunnel import Tunnel

REVIEW = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
HOLDER = "podwake-sandbox"  # the certificate's subject
SECRET = "hunter2"


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return self_signed(tmp_path_factory.mktemp("client"))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, pair):
    flags = [f"--client-ca-file={pair[0]}"]
    with Cluster(tmp_path_factory.mktemp("cluster"), api_flags=flags) as running:
        yield running


@pytest.fixture
def write(cluster, tmp_path):
    def write(user, name="config", server=None):
        entry = {"server": cluster.url, "certificate-authority": str(cluster.certificate)}
        (tmp_path / name).write_text(json.dumps(kubeconfig.of(entry | (server or {}), user, name)))
        return str(tmp_path / name)

    return write


@pytest.fixture
def with_plugin(write, tmp_path):
    def with_plugin(script, **fields):
        (tmp_path / "login").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "login").chmod(0o700)
        version = "client.authentication.k8s.io/v1"
        return write({"exec": {"apiVersion": version, "command": "./login", **fields}})

    return with_plugin


def answer(**status):
    return f"cat <<END\n{json.dumps({'kind': 'ExecCredential', 'status': status})}\nEND"


def jwt(expires):
    claims = urlsafe_b64encode(json.dumps({"exp": expires}).encode()).decode().rstrip("=")
    return f"e30.{claims}.{SECRET}"


def oidc(token, more=()):
    return {"auth-provider": {"name": "oidc", "config": {"id-token": token, **dict(more)}}}


async def name_of(api):
    return (await api.post(REVIEW, {}))["status"]["userInfo"]["username"]


def who(file=None, context=None):
    async def ask():
        async with WritableClient(file, context) as api:
            return await name_of(api)

    return uvloop.run(ask())  # the services' event loop


def becomes(file, first, change, then):
    """Follow one client through a change of credentials, and return the refusals that it met."""

    async def follow():
        refusals = []
        async with asyncio.timeout(40), WritableClient(file) as api:
            assert await name_of(api) == first
            change()
            while True:
                try:
                    if await name_of(api) == then:
                        return refusals
                except ApiError as error:
                    refusals.append(error.status)
                await asyncio.sleep(0.1)

    return asyncio.run(follow())


def complaint(file, context=None):
    with pytest.raises(PodwakeError) as caught:
        who(file, context)
    told = str(caught.value)
    assert "\n" not in told and SECRET not in told
    return told


def test_a_client_certificate_from_files_or_inline(write, pair, tmp_path, monkeypatch):
    (tmp_path / "tls.crt").write_bytes(pair[0].read_bytes())
    assert who(write({"client-certificate": "tls.crt", "client-key": str(pair[1])})) == HOLDER
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    certificate, key = (b64encode(file.read_bytes()).decode() for file in pair)
    inline = write({"client-certificate-data": certificate, "client-key-data": key})
    assert [who(inline), who(inline)] == [HOLDER, HOLDER]
    assert not list((tmp_path / "scratch").iterdir())


def test_a_plugin_gets_its_arguments_and_gives_a_token(cluster, with_plugin, tmp_path):
    token = cluster.tokens["alice"]
    script = f'echo "$KUBERNETES_EXEC_INFO" > {tmp_path}/asked\n{answer(token="$1$REST")}'
    env = [{"name": "REST", "value": token[8:]}]
    assert who(with_plugin(script, args=[token[:8]], env=env, provideClusterInfo=True)) == "alice"
    asked = json.loads((tmp_path / "asked").read_text())["spec"]
    assert (asked["interactive"], asked["cluster"]["server"]) == (False, cluster.url)


def test_a_plugin_gives_a_certificate(with_plugin, pair):
    certificate, key = (file.read_text() for file in pair)
    assert who(with_plugin(answer(clientCertificateData=certificate, clientKeyData=key))) == HOLDER


def test_a_plugin_is_asked_again_when_its_token_is_due(cluster, with_plugin):
    def issue(user):
        due = "2020-01-01T00:00:00Z"
        return with_plugin(answer(token=cluster.tokens[user], expirationTimestamp=due))

    assert becomes(issue("alice"), "alice", lambda: issue("bob"), "bob") == []


@pytest.mark.parametrize(
    ("script", "fields", "cause"),
    [
        (f"echo {SECRET} >&2; exit 3", {}, "failed with status 3"),
        (f"echo {SECRET}", {}, "printed no ExecCredential"),
        (answer(), {}, "gave no credentials"),
        ("", {"command": "./absent"}, "absent cannot be run"),
    ],
)
def test_a_failing_plugin_is_named(with_plugin, capfd, script, fields, cause):
    assert cause in complaint(with_plugin(script, **fields))
    assert SECRET not in "".join(capfd.readouterr())


def test_a_plugin_that_hangs_is_given_up(with_plugin, monkeypatch):
    monkeypatch.setattr(plugin, "TIMEOUT", 0.2)
    assert "gave no answer" in complaint(with_plugin("exec sleep 600"))


def test_a_rotated_token_file_is_read_again(cluster, write, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "_RELOAD_FILES_AFTER", 0.2)
    token = tmp_path / "token"
    token.write_text(f"{cluster.tokens['alice']}\n")
    file = write({"tokenFile": "token"})
    assert becomes(file, "alice", lambda: token.write_text(cluster.tokens["bob"]), "bob") == []


def test_a_refused_token_is_read_again_without_waiting(cluster, write):
    async def follow():
        async with WritableClient(write({"token": SECRET})) as api:
            write({"token": cluster.tokens["bob"]})
            await asyncio.sleep(1.1)  # Refusals reload at most once a second.
            with pytest.raises(ApiError, match="401"):
                await name_of(api)
            return await name_of(api)

    assert asyncio.run(follow()) == "bob"


def test_several_files_merge_as_in_kubectl(cluster, write, tmp_path, monkeypatch):
    (tmp_path / "empty").touch()
    files = [write({"token": cluster.tokens[user]}, user) for user in ("alice", "bob")]
    monkeypatch.setenv("KUBECONFIG", ":".join([f"{tmp_path}/empty", f"{tmp_path}/absent", *files]))
    assert [who(), who(context="bob"), who(files[1])] == ["alice", "bob", "bob"]
    assert "no context 'carol' (it has alice, bob)" in complaint(None, "carol")


def test_the_context_is_pinned_at_the_start(cluster, write, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "_RELOAD_FILES_AFTER", 0.2)
    (tmp_path / "current").write_text("current-context: ours")
    ours = write({"token": cluster.tokens["alice"]}, "ours")
    other = write({"token": cluster.tokens["admin"]}, "other")

    def switch_and_rotate():
        (tmp_path / "current").write_text("current-context: other")
        write({"token": cluster.tokens["bob"]}, "ours")

    assert becomes(f"{tmp_path}/current:{ours}:{other}", "alice", switch_and_rotate, "bob") == []


def test_an_oidc_id_token_is_sent_as_it_is(cluster, write):
    cluster.kubectl("create", "serviceaccount", "oidc")
    token = cluster.kubectl("create", "token", "oidc", "--duration=1h").strip()
    assert who(write(oidc(token))) == "system:serviceaccount:default:oidc"


def test_an_expired_oidc_token_makes_no_call_to_its_issuer(write):
    with Web(None).serving() as issuer:
        more = {"idp-issuer-url": issuer.url, "refresh-token": SECRET}
        more |= {"client-id": "podwake", "client-secret": SECRET}
        told = complaint(write(oidc(jwt(expires=1), more)))
        assert issuer.requests == []
    assert "kubelogin" in told


def test_basic_authentication(write):
    loaded = credentials.load(write({"username": "Aladdin", "password": "open sesame"}), None)
    assert loaded.authorization == "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ=="  # RFC 7617's example


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize("source", ["proxy-url", "HTTPS_PROXY"])
def test_a_proxy_reaches_a_name_that_only_it_knows(cluster, write, monkeypatch, scheme, source):
    user = {"token": cluster.tokens["bob"]}
    server = {"server": "https://api.test:6443", "tls-server-name": "localhost"}
    with Tunnel(cluster.port) as tunnel:
        url = f"{scheme}://me:p%40ss@127.0.0.1:{tunnel.port}"
        monkeypatch.setenv("NO_PROXY", "api.test" if source == "proxy-url" else "other.test")
        if source == "proxy-url":
            server[source] = url
        else:
            monkeypatch.setenv(source, url)
        file = write(user, server=server)
        assert who(file) == "bob"
        assert tunnel.asked == [(scheme, "api.test:6443", "me:p@ss")]
        assert "bob" in cluster.kubectl("auth", "whoami", f"--kubeconfig={file}")
        assert set(tunnel.asked) == {(scheme, "api.test:6443", "me:p@ss")}
        assert "cannot reach" in complaint(write(user, server=server | {"tls-server-name": "x"}))
    assert "cannot reach" in complaint(write(user, server=server))


def test_a_loopback_server_is_reached_without_the_proxy(cluster, write, monkeypatch):
    with Tunnel(cluster.port) as tunnel:
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{tunnel.port}")
        monkeypatch.setenv("NO_PROXY", "other.test")
        assert who(write({"token": cluster.tokens["bob"]})) == "bob"
        assert not tunnel.asked


def test_a_pod_uses_its_service_account(cluster, tmp_path, monkeypatch):
    (tmp_path / "ca.crt").write_bytes(cluster.certificate.read_bytes())
    (tmp_path / "token").write_text(cluster.tokens["bob"])
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", f"{tmp_path}/absent")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(cluster.port))
    assert who() == "bob"
    assert "no kubeconfig at" in complaint(f"{tmp_path}/misspelt")


def test_the_server_must_prove_its_name_unless_told_otherwise(cluster, write):
    user, other = {"token": cluster.tokens["bob"]}, {"tls-server-name": "other.test"}
    assert "Certificate" in complaint(write(user, server=other))
    assert who(write(user, server=other | {"insecure-skip-tls-verify": True})) == "bob"


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        ({"tokenFile": "gone"}, "gone"),
        ({"client-certificate": "gone", "client-key": "gone"}, "gone"),
        ({"client-certificate-data": SECRET, "client-key-data": SECRET}, "cannot use"),
        ({"token": f"{SECRET}\nX: y"}, "malformed"),
        ({"exec": {"command": SECRET}}, "malformed"),
        ({"auth-provider": {"name": "gcp"}}, "gke-gcloud-auth-plugin"),
        (oidc(None), "kubelogin"),
        (oidc(SECRET), "kubelogin"),
        (oidc(jwt(expires=1)), "kubelogin"),
        ({"token": SECRET, "as": "bob"}, "impersonates"),
    ],
)
def test_unusable_credentials_give_one_line(write, user, cause):
    assert cause in complaint(write(user))


@pytest.mark.parametrize("text", [f"token: '{SECRET}", SECRET, f"users: [{SECRET}]"])
def test_a_malformed_file_is_not_quoted(tmp_path, text):
    (tmp_path / "config").write_text(text)
    assert "malformed" in complaint(f"{tmp_path}/config")
