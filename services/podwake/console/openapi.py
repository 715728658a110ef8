"""The API's OpenAPI document, made from the types of the queries."""

from importlib.metadata import version
from typing import Any

import msgspec

from podwake.console.answering import MOST_ROWS
from podwake.explain import queries, wire
from podwake.model.cluster import Cluster
from podwake.model.health import Health

Schema = dict[str, Any]

_ERRORS = {
    "400": "The question is malformed.",
    "401": "The caller has not signed in.",
    "403": "The caller may not see this.",
    "404": "History holds nothing on this that the caller may see.",
    "409": "This history is not that of the `cluster` that was given.",
    "422": "The answer would be too large, or take too long.",
    "429": "The server is busy.",
    "503": "Postgres, Kafka or the API server cannot be used.",
}


def document() -> Schema:
    loaded = [queries.load(name) for name in queries.QUERIES]
    answers = {query.name: query.answer_type for query in loaded}
    answers |= {"status": Health, "cluster": Cluster}
    (failure, *schemas), components = msgspec.json.schema_components(
        [wire.Failure, *answers.values()], ref_template="#/components/schemas/{name}"
    )
    common = _parameters(wire.Options)
    about = {q.name: (q.request_type.__doc__, _parameters(q.request_type) + common) for q in loaded}
    about["status"] = "What `podwake status` shows.", _parameters(wire.StatusOptions)
    about["cluster"] = "The cluster that this history belongs to.", []
    errors = {status: _response(text, failure) for status, text in _ERRORS.items()}
    paths = {
        f"{wire.PREFIX}/{name}": {
            "get": {
                "operationId": name,
                "description": about[name][0] or "",
                "parameters": about[name][1],
                "responses": {"200": _response("The answer.", schema), **errors},
            }
        }
        for name, schema in zip(answers, schemas, strict=True)
    }
    bearer = {"bearer": {"type": "http", "scheme": "bearer"}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "podwake", "version": version("podwake")},
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": bearer},
        "security": [{"bearer": []}, {}],
    }


def _parameters(cls: type[msgspec.Struct]) -> list[Schema]:
    _, components = msgspec.json.schema_components([cls])
    fields, required = (components[cls.__name__][key] for key in ("properties", "required"))
    if limit := fields.get("limit"):
        limit["maximum"] = min(limit.get("maximum", MOST_ROWS), MOST_ROWS)
    return [
        {"name": name, "in": "query", "required": name in required, "schema": schema}
        for name, schema in fields.items()
    ]


def _response(description: str, schema: Schema) -> Schema:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
