"""Ports that are handed out before their servers start."""

import subprocess
import sys

from podwake.sandbox.process import free_port, is_free

# It is offered the given port first.
OTHER_PROCESS = """
import random, sys
from podwake.sandbox.process import free_port
offers = [int(sys.argv[1])]
random.SystemRandom.choice = lambda _, ports: offers.pop() if offers else random.choice(ports)
print(free_port())
"""


def test_a_port_that_no_server_has_bound_yet_goes_to_no_other_process():
    port = free_port()
    theirs = subprocess.check_output([sys.executable, "-c", OTHER_PROCESS, str(port)])
    assert int(theirs) != port and is_free(port)
