"""Parses YAML that a workflow holds as text, within the limits of a pass."""

from typing import Any

import msgspec
import yaml

from podwake.controllers.workflow.engine import meter
from podwake.controllers.workflow.engine.errors import Invalid


class _Loader(yaml.SafeLoader):
    """Not the C loader, which cannot be interrupted and crashes on deep nesting."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        meter.tick()
        return super().compose_node(parent, index)

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        meter.charge(meter.VALUE_BYTES * len(node.value))  # `<<` can double a mapping at each level

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        # Kubernetes reads `12:30` as text. PyYAML would compute a number in base 60.
        if node.tag.endswith((":int", ":float")) and ":" in node.value:
            return node.value
        return super().construct_object(node, deep)


for _tag in ("timestamp", "value"):  # Kubernetes reads these as text
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def documents(text: str, where: str) -> list[Any]:
    """The JSON values of the documents that are not empty. An error never quotes the text."""
    meter.charge_decoding(text)
    try:
        return [msgspec.json.decode(text)]
    except msgspec.DecodeError:
        pass
    try:
        return [_as_json(one) for one in yaml.load_all(text, _Loader) if one is not None]
    except (yaml.YAMLError, ValueError, LookupError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        at = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise Invalid(f"{where} is not valid YAML{at}") from None


def mapping(text: str, where: str) -> dict[str, Any]:
    match documents(text, where):
        case [] | [None]:
            return {}
        case [dict() as found]:
            return found
    raise Invalid(f"{where} must be one YAML or JSON object")


def _as_json(value: Any) -> Any:
    """A copy with text for keys. Each use of an alias is charged, so they cannot multiply."""
    meter.charge(meter.VALUE_BYTES + (len(value) if isinstance(value, str) else 0))
    if isinstance(value, dict):
        return {
            str(k).lower() if isinstance(k, bool) else str(k): _as_json(v) for k, v in value.items()
        }
    return [_as_json(item) for item in value] if isinstance(value, list) else value
