"""The container fixtures, through the real testcontainers as far as its call to the engine."""

from unittest.mock import Mock, create_autospec

import pytest
from docker.utils import convert_port_bindings
from testcontainers.core import container
from testcontainers.core.config import testcontainers_config

from tests.support import servers_docker


class Created(Exception):
    """Stops a fixture once it has asked for its container."""


@pytest.mark.parametrize("fixture", [servers_docker.kafka, servers_docker.postgres])
def test_a_container_publishes_one_port_on_loopback(fixture, monkeypatch):
    client = create_autospec(container.DockerClient)
    client.return_value.client = Mock()  # set by the constructor, so not in the spec
    create = client.return_value.create
    create.side_effect = Created
    monkeypatch.setattr(container, "DockerClient", client)
    monkeypatch.setattr(testcontainers_config, "ryuk_disabled", True)
    with pytest.raises(Created):
        next(fixture())
    [[binding]] = convert_port_bindings(create.call_args.kwargs["ports"]).values()
    assert binding["HostIp"] == "127.0.0.1" and int(binding["HostPort"]) > 0
