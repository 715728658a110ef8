"""Which failed writes count as podwake's own problem."""

import asyncio
import json

import pytest

from podwake.errors import ApiError
from podwake.kube.client import api_error
from podwake.runtime.calls import Calls

RBAC = 'pods is forbidden: User "podwake" cannot create resource "pods" in API group ""'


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
        raise api_error("POST", "/secret-name", status, json.dumps({"message": message}).encode())

    now = 1000
    calls = Calls("replica", lambda: now)
    with pytest.raises(ApiError):
        asyncio.run(calls.make("write", fail, now + 5))
    assert bool(calls.denial()) == ours
    assert "secret-name" not in calls.denial()
    now += 60
    assert not calls.denial()
