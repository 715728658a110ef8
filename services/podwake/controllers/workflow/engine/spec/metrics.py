"""`metrics`, of a workflow or a template."""

from typing import Annotated, Literal

from msgspec import Meta

from podwake.controllers.workflow.engine.spec.base import SpecStruct

Value = str | float


class Label(SpecStruct):
    key: Annotated[str, Meta(pattern=r"^(?!__)[a-zA-Z_][a-zA-Z0-9_]{0,127}\Z")]
    value: str = ""


class Counter(SpecStruct):
    value: Value


class Gauge(Counter):
    realtime: bool = False
    operation: Literal["", "Set", "Add", "Sub"] = ""


class Histogram(Counter):
    buckets: Annotated[list[float], Meta(max_length=50)] = []


class Metric(SpecStruct):
    name: str
    help: str
    labels: Annotated[list[Label], Meta(max_length=16)] = []
    when: str = ""
    counter: Counter | None = None
    gauge: Gauge | None = None
    histogram: Histogram | None = None


class Metrics(SpecStruct):
    prometheus: Annotated[list[Metric], Meta(max_length=100)] = []
