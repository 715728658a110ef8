"""Waiting for a state, and checking that one lasts."""

import time


def eventually(check, equals=..., timeout=40):
    """Poll until `check()` is truthy, or equal to `equals`, and return it."""
    deadline, pause = time.monotonic() + timeout, 0.01
    while True:
        found = check()
        if found if equals is ... else found == equals:
            return found
        if time.monotonic() > deadline:
            wanted = "anything" if equals is ... else repr(equals)
            raise AssertionError(f"after {timeout} s it is {found!r}, not {wanted}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)


def stays(check, equals, seconds=1.0):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert check() == equals
        time.sleep(0.05)
