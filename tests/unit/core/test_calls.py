"""Which failed writes count as podwake's own problem."""

import asyncio
import json

import pytest

from podwake.errors import ApiError, Outage, Refusal, Unreachable
from podwake.kube.client import api_error
from podwake.runtime.calls import Calls

RBAC = 'pods is forbidden: User "podwake" cannot create resource "pods" in API group ""'
NO_ROLES = 'forbidden: User "podwake" cannot get path "/readyz"'


def refusal(status, message=""):
    return api_error("POST", "/secret-name", status, json.dumps({"message": message}).encode())


class Server:
    def __init__(self, readyz=None):
        self._readyz = readyz

    async def read(self, path, timeout):
        assert path == "/readyz"
        if self._readyz:
            raise self._readyz


@pytest.mark.parametrize(
    ("status", "message", "ours"),
    [
        (401, "Unauthorized", True),
        (403, RBAC, True),
        (403, RBAC.replace("pods is", 'pods "web-1" is'), True),
        (403, 'pods "web-1" is forbidden: exceeded quota: q', False),
        (403, f'admission webhook "w" denied the request: {RBAC}', False),
        (500, "failed calling webhook", False),
    ],
)
def test_only_credentials_and_roles_are_reported_and_only_for_a_while(status, message, ours):
    async def fail():
        raise refusal(status, message)

    now = 1000
    calls = Calls("replica", Server(), lambda: now)
    with pytest.raises(ApiError):
        asyncio.run(calls.make("write", fail, now + 5))
    assert bool(calls.denial()) == ours
    assert "secret-name" not in calls.denial()
    now += 60
    assert not calls.denial()


@pytest.mark.parametrize(
    ("readyz", "kind"),
    [
        (None, Refusal),
        (refusal(404), Refusal),
        (refusal(403, "this proxy serves only /api"), Refusal),
        (refusal(403, NO_ROLES), Outage),
        (refusal(500), Outage),
        (Unreachable(), Outage),
    ],
)
def test_a_denial_by_a_server_that_is_not_ready_is_an_outage(readyz, kind):
    async def deny():
        raise refusal(403, RBAC)

    calls = Calls("replica", Server(readyz), lambda: 1000)
    with pytest.raises(kind) as raised:
        asyncio.run(calls.make("write", deny, 0))
    assert raised.value.definite
    assert (
        bool(calls.denial()) == ("grant the permission" in str(raised.value)) == (kind is Refusal)
    )


def test_a_denial_from_just_before_the_server_became_ready_is_not_believed():
    denials = [refusal(403, RBAC)]

    async def call():
        if denials:
            raise denials.pop()
        return "done"

    assert asyncio.run(Calls("replica", Server(), lambda: 1000).make("write", call, 0)) == "done"
