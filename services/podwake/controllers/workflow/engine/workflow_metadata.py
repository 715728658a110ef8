"""Applies `spec.workflowMetadata` when a workflow starts."""

import re

from podwake.controllers.workflow.engine import names
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.expr.values import type_name
from podwake.controllers.workflow.engine.spec import Json, WorkflowMetadata
from podwake.controllers.workflow.engine.substitution import Scope
from podwake.kinds.base import INSTANCE_LABEL

_RESERVED = (INSTANCE_LABEL, names.PHASE, names.COMPLETED, names.RUN, names.HOLDS_LOCK)
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?", re.ASCII)


def apply(wanted: WorkflowMetadata, metadata: Json, scope: Scope) -> None:
    def add(part: str, entries: dict[str, str]) -> None:
        metadata[part] |= {key: value for key, value in entries.items() if key not in _RESERVED}

    add("labels", scope.render(wanted.labels))
    add("annotations", scope.render(wanted.annotations))
    for key, source in wanted.labels_from.items():
        where = f"spec.workflowMetadata.labelsFrom.{key}"
        try:
            value = scope.evaluate(scope.text(source.expression))
        except Invalid as error:
            raise Invalid(f"{where}: {error}") from None
        if not isinstance(value, str) or not _LABEL_VALUE.fullmatch(value):
            # Only a string is quoted: the text of an array can be far larger than the array.
            shown = repr(value[:100]) if isinstance(value, str) else f"this {type_name(value)}"
            raise Invalid(
                f"{where}: {shown} is not a label value: a string of at most 63 "
                "letters, digits and '-_.' that starts and ends with a letter or digit"
            )
        add("labels", {key: value})
