"""Which proxy is chosen. The rules are those of Go's `httpproxy`, which kubectl uses."""

import pytest

from podwake.errors import PodwakeError
from podwake.kube.proxy import choose

PROXY = "http://proxy.test:3128"


@pytest.mark.parametrize(
    ("server", "no_proxy", "direct"),
    [
        ("localhost:6443", "", True),
        ("127.0.0.2", "", True),
        ("[::1]:6443", "", True),
        ("api.corp.test", "", False),
        ("api.corp.test", "*", True),
        ("api.corp.test", "other.test, CORP.test ,", True),
        ("api.corp.test", "rp.test", False),
        ("api.corp.test", ".corp.test", True),
        ("api.corp.test", "*.corp.test", True),
        ("corp.test", "corp.test", True),
        ("corp.test", ".corp.test", False),
        ("corp.test", "corp.test:443", True),
        ("corp.test:6443", "corp.test:443", False),
        ("corp.test", "corp.test:x,[,10.0.0.0/8,:443", False),
        ("192.0.2.7:6443", "192.0.2.0/24", True),
        ("192.0.2.7:6443", "192.0.2.1/30", False),
        ("192.0.2.7:6443", "192.0.2.7/99", False),
        ("192.0.2.7:6443", "192.0.2.7", True),
        ("192.0.2.7:6443", "192.0.2.7:6443", True),
        ("192.0.2.7:6443", "192.0.2.7:443", False),
        ("192.0.2.7:6443", "2.7", False),
        ("[2001:db8::1]", "2001:db8::/32", True),
        ("[2001:db8::1]", "2001:db8:0::1", True),
        ("[2001:db8::1]", "[2001:db8::1]:443", True),
        ("[2001:db8::1]", "192.0.2.0/24", False),
    ],
)
@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_no_proxy(server, no_proxy, direct, case):
    env = {case("https_proxy"): PROXY, case("no_proxy"): no_proxy}
    assert choose(f"https://{server}", None, env) == (None if direct else PROXY)


@pytest.mark.parametrize(
    ("server", "proxy_url", "env", "chosen"),
    [
        ("https://api.test", None, {"HTTP_PROXY": PROXY, "ALL_PROXY": PROXY}, None),
        ("http://api.test", None, {"HTTP_PROXY": PROXY}, PROXY),
        ("https://api.test", None, {"HTTPS_PROXY": "proxy.test:3128"}, PROXY),
        ("https://api.test", None, {"HTTPS_PROXY": PROXY, "https_proxy": "other.test"}, PROXY),
        ("https://localhost", PROXY, {"HTTPS_PROXY": "other.test", "NO_PROXY": "*"}, PROXY),
    ],
)
def test_precedence(server, proxy_url, env, chosen):
    assert choose(server, proxy_url, env) == chosen


@pytest.mark.parametrize("url", ["ftp://me:hunter2@host", "http://me:hunter2@host:x", "socks5://"])
def test_a_bad_proxy_is_refused_without_quoting_it(url):
    with pytest.raises(PodwakeError, match="proxy-url must be") as caught:
        choose("https://api.test", url, {})
    assert "hunter2" not in str(caught.value)
