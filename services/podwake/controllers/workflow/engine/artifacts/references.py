"""Resolves `from` and `fromExpression`. As a variable, an artifact is its JSON."""

from collections.abc import Iterable

import msgspec
from msgspec import structs

from podwake.controllers.workflow.engine.artifacts import repository
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.spec.artifacts import Artifact
from podwake.controllers.workflow.engine.substitution import Scope, Unresolved, as_text


def variable(artifacts: Iterable[Artifact], name: str) -> str | None:
    return next((as_text(one) for one in artifacts if one.name == name and one.place), None)


def resolve(artifact: Artifact, scope: Scope, optional: bool = False) -> Artifact:
    """The artifact with its variables substituted, at the place of any that it refers to.

    It has no place if it is optional and the other was never produced.
    """
    source = artifact.source.strip()
    own = repository.rendered(structs.replace(artifact, source="", from_expression=""), scope)
    if not source and not artifact.from_expression:
        return own
    known: set[str | None] = set()

    def recorded(name: str) -> str | None:
        if ".artifacts." not in name or name.endswith(".path"):
            return None
        known.add(text := scope.lookup(name))
        return text

    try:
        inner = scope.with_lookup(recorded)
        text = inner.text(source) if source else inner.expression_text(artifact.from_expression)
    except Unresolved:
        if optional or artifact.optional:
            return own
        raise
    # Otherwise a parameter that looked like an artifact could name any Secret and any server.
    if text not in known:
        raise Invalid(f"artifacts.{artifact.name} does not refer to an artifact")
    other = msgspec.json.decode(text, type=Artifact)
    if own.sub_path:
        other = repository.below(other, own.sub_path)
    own = structs.replace(own, sub_path="", archive=own.archive or other.archive)
    return repository.at(own, other)


def of_template(declared: Iterable[Artifact], scope: Scope) -> list[Artifact]:
    """The output artifacts of a steps or DAG template that has succeeded."""
    return [artifact for one in declared if (artifact := resolve(one, scope)).place]
