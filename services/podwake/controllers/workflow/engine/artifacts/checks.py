"""Checks the artifacts that a spec declares."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.library import ResolvedTemplate
from podwake.controllers.workflow.engine.spec import unsupported
from podwake.controllers.workflow.engine.spec.artifacts import Artifact, Location

_NAME = re.compile(r"[-a-zA-Z0-9_]{1,200}")
_REFERENCE = re.compile(r"\{\{(\s*[^{}]*\.artifacts\.[^{}]*|=.*)\}\}", re.DOTALL)


def check_template(resolved: ResolvedTemplate) -> None:
    template, where = resolved.template, resolved.where
    check_list(template.inputs.artifacts, f"{where}.inputs")
    check_list(template.outputs.artifacts, f"{where}.outputs")
    if template.archive_location:
        _check_location(template.archive_location, f"{where}.archiveLocation")
    for artifact in template.inputs.artifacts if template.type == "Pod" else ():
        if not artifact.path:
            raise Invalid(f"{where}.inputs.artifacts.{artifact.name} needs a path")
    for artifact in template.outputs.artifacts:
        place = f"{where}.outputs.artifacts.{artifact.name}"
        if template.type == "Suspend":
            raise unsupported(f"{place} on a suspend template")
        if template.type != "Pod":
            if not (artifact.source or artifact.from_expression or artifact.place):
                raise Invalid(f"{place} needs from or fromExpression")
        elif not artifact.path:
            raise Invalid(f"{place} needs a path")
        elif artifact.git or artifact.raw:
            raise Invalid(f"{place}: {artifact.kinds[0]} is only for inputs")


def check_list(artifacts: Sequence[Artifact], where: str) -> None:
    for name, count in Counter(artifact.name for artifact in artifacts).items():
        if count > 1 or not _NAME.fullmatch(name):
            raise Invalid(f"{where}.artifacts: the name '{name}' is not unique, or not one word")
    for artifact in artifacts:
        place = f"{where}.artifacts.{artifact.name}"
        _check_location(artifact, place)
        if artifact.source and artifact.from_expression:
            raise Invalid(f"{place} has both from and fromExpression")
        if artifact.source and not _REFERENCE.fullmatch(artifact.source.strip()):
            raise Invalid(f"{place}.from must name one artifact")


def check_supplied(target: ResolvedTemplate, arguments: Iterable[Artifact], where: str) -> None:
    given = {argument.name for argument in arguments}
    for one in target.template.inputs.artifacts:
        if not (
            one.name in given or one.optional or one.place or one.source or one.from_expression
        ):
            raise Invalid(f"{where}: inputs.artifacts.{one.name} was not supplied")


def _check_location(location: Location, where: str) -> None:
    if len(location.kinds) > 1:
        raise Invalid(f"{where} has both {' and '.join(location.kinds[:2])}")
    if location.http and location.http.auth.oauth2:
        raise unsupported(f"{where}.http.auth.oauth2")
    if location.git and location.git.single_branch and not location.git.branch:
        raise Invalid(f"{where}.git.singleBranch needs a branch")
