"""Limits the processor time and the memory of one pass.

Any code in the engine can use it, with nothing to pass around:

- Call `tick` in each turn of a loop whose length the workflow decides. There the pass gives way to
  other passes, and ends if it is out of time or its workflow is gone.
- Call `charge` or `charge_for` for data that can be much larger than the spec, if possible before
  making it. Both also tick.

A pass that is over a limit raises `Abort`. Outside a pass these functions do nothing.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec

from podwake.controllers.workflow.engine import limits
from podwake.controllers.workflow.engine.errors import Abort

VALUE_BYTES = 64
"""What an item of a list or a map is charged."""
_CHECK_EVERY = 0.005
T = TypeVar("T")


@dataclass(slots=True)
class _Meter:
    checkpoint: Callable[[], None]
    bytes_left: int
    cpu_deadline: float
    check_at: float = 0


_current: ContextVar[_Meter | None] = ContextVar("meter", default=None)


@contextmanager
def metering(checkpoint: Callable[[], None]) -> Iterator[None]:
    """Meter this thread. `checkpoint` is called every few milliseconds, and may wait or raise."""
    meter = _Meter(checkpoint, limits.PASS_BYTES, time.thread_time() + limits.PASS_SECONDS)
    token = _current.set(meter)
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def scratch() -> Iterator[None]:
    """Meter work whose data is dropped afterwards, even outside a pass, and refund its charges."""
    if (meter := _current.get()) is None:
        with metering(lambda: None):
            yield
        return
    before = meter.bytes_left
    try:
        yield
    finally:
        meter.bytes_left = before


def tick() -> None:
    if (meter := _current.get()) is None or time.monotonic() < meter.check_at:
        return
    if time.thread_time() > meter.cpu_deadline:
        raise Abort(f"one pass over the workflow took over {limits.PASS_SECONDS} s of CPU time")
    meter.checkpoint()
    meter.check_at = time.monotonic() + _CHECK_EVERY


def charge(size: int) -> None:
    """Count `size` bytes. Only `scratch` gives any back before the pass ends."""
    if meter := _current.get():
        meter.bytes_left -= size
        if meter.bytes_left < 0:
            limit = limits.PASS_BYTES >> 20
            raise Abort(f"one pass over the workflow produced more than {limit} MiB of text")
        tick()


def charge_for(value: object) -> None:
    """Count a value at the size of its JSON."""
    charge(len(msgspec.json.encode(value)))


def charge_decoding(text: str) -> None:
    """Count the values in JSON that is about to be decoded. They can take 20 times its size."""
    charge(VALUE_BYTES * sum(map(text.count, ",[{")))


class cached_property(Generic[T]):
    """For a value whose computation may `tick`.

    Before Python 3.12, `functools.cached_property` holds one lock for all instances meanwhile. A
    pass that gave way under that lock would deadlock with the next one to need it.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __get__(self, instance: object, owner: type) -> T:
        value = vars(instance)[self._compute.__name__] = self._compute(instance)
        return value
