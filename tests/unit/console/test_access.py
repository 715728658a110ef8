"""The parts of access and of the API's client that need no database."""

import asyncio
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from aiohttp.test_utils import make_mocked_request

from podwake.cli import remote
from podwake.console import guard
from podwake.console.reviews import Cache
from podwake.errors import Denied, PodwakeError
from podwake.explain.scoped import ScopedPast
from podwake.model.past import Past
from podwake.settings import Settings


def test_every_method_of_past_has_its_rule_and_any_other_is_denied():
    assert {name for name in vars(Past) if name[0] != "_"} <= vars(ScopedPast).keys()
    past = SimpleNamespace(added_later=list)
    with pytest.raises(Denied):
        ScopedPast(past, SimpleNamespace(lists_everywhere=lambda kind: True)).added_later()


def test_the_cache_shares_calls_expires_is_bounded_and_forgets_failures():
    now, calls = [0], []

    async def fetch():
        calls.append(now[0])
        await asyncio.sleep(0)
        if now[0] == 30:
            raise PodwakeError
        return True

    async def use():
        cache = Cache(3, 30, lambda: now[0])
        assert await asyncio.gather(*(cache.get("a", fetch) for _ in range(5))) == [True] * 5
        assert cache.peek("a") and calls == [0]
        now[0] = 30
        with pytest.raises(PodwakeError):
            await cache.get("a", fetch)
        now[0] = 31
        assert cache.peek("a") is None and await cache.get("a", fetch)
        for key in range(9):
            await cache.get(key, fetch)
        assert len(cache) == 3

    asyncio.run(use())


def test_a_proxy_cannot_name_system_users_or_groups():
    def user(*headers):
        request = make_mocked_request("GET", "/", [(guard.PROXY_SECRET, "s"), *headers])
        return guard._from_proxy(request, Settings(console_proxy_secret="s"))

    named = "X-Forwarded-User", "erin"
    groups = user(named, ("X-Forwarded-Groups", "system:masters,dev")).groups
    assert groups == ("dev", "system:authenticated")
    for headers in [("X-Forwarded-User", "system:admin")], [named, named]:
        with pytest.raises(guard.NotSignedIn):
            user(*headers)


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        ("Podwake.example.com/", "https://podwake.example.com"),
        ("localhost:8080", "http://localhost:8080"),
        ("https://example.com/podwake/api/v1/", "https://example.com/podwake"),
        *((bad, None) for bad in ("ftp://x", "https://a:b@x", "http://x:y", "http://[", "x?a=1")),
    ],
)
def test_a_servers_url(typed, url):
    if url:
        assert remote.normalized(typed) == url
    else:
        with pytest.raises(PodwakeError, match="give the server as a URL"):
            remote.normalized(typed)


def test_a_redirect_is_not_followed():
    asked = []

    class Redirecting(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path.rstrip("?"))
            self.send_response(302)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Redirecting) as server:
        threading.Thread(target=server.handle_request).start()
        client = remote.Server(f"http://127.0.0.1:{server.server_port}", lambda: "token", "")
        with pytest.raises(PodwakeError, match="redirect"):
            client.get("cluster", dict)
    assert asked == ["/api/v1/cluster"]


def test_bash_completes_commands():
    script = """
        source <(podwake completion bash)
        COMP_WORDS=(podwake why dr) COMP_CWORD=2
        _podwake_completion podwake
        echo "${COMPREPLY[@]}"
    """
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    assert subprocess.check_output(["bash", "-c", script], env=env, text=True) == "drain\n"
