import os
import signal

pytest_plugins = ["tests.support.servers", "tests.support.past", "tests.support.real_node.fixture"]

# A shell starts a background job with these ignored, and every child would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)

# The Makefile's hash seed is for pytest alone: podwake's processes must agree without one.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.pop("PYTHONHASHSEED", None)
