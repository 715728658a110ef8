"""The `real_node` fixture, for tests marked `long`."""

from contextlib import ExitStack

import pytest

from tests.support.real_node.node import RealNode


@pytest.fixture
def real_node(tmp_path_factory):
    """A function that boots a `RealNode` for a cluster, with the given options, for this test."""
    with ExitStack() as nodes:
        yield lambda cluster, **options: nodes.enter_context(
            RealNode(cluster, tmp_path_factory.mktemp("node"), **options)
        )
