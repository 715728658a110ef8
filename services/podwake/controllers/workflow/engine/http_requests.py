"""`http` templates: curl, run in a pod of the step's own, so never from podwake's network.

For a `successCondition`, the pod reports the response as the output `names.RESPONSE`. `assessment`
then leaves the node unfinished, and `judge` finishes it.
"""

import re
from typing import Any

from msgspec import structs

from podwake.controllers.workflow.engine import expr, helpers, names
from podwake.controllers.workflow.engine.artifacts import stores
from podwake.controllers.workflow.engine.errors import Invalid
from podwake.controllers.workflow.engine.evaluator import Evaluator
from podwake.controllers.workflow.engine.execution import Execution
from podwake.controllers.workflow.engine.feature import Feature
from podwake.controllers.workflow.engine.helpers import Helper
from podwake.controllers.workflow.engine.library import ResolvedTemplate
from podwake.controllers.workflow.engine.nodes import FAILED, SUCCEEDED, Values
from podwake.controllers.workflow.engine.pod_draft import PodDraft
from podwake.controllers.workflow.engine.spec import Parameter, ValueFrom, unsupported
from podwake.controllers.workflow.engine.spec.pod_templates import Http
from podwake.controllers.workflow.engine.substitution import Scope

_RESPONSE_FILE = f"{helpers.STATE}/response"


class HttpRequests(Feature):
    def check_template(self, resolved: ResolvedTemplate) -> None:
        template = resolved.template
        if template.http and template.outputs.artifacts:
            raise unsupported(f"{resolved.where}.outputs.artifacts on an http template")
        if (
            template.http
            and (condition := template.http.success_condition)
            and "{{" not in condition
        ):
            expr.check(condition, f"{resolved.where}.http.successCondition")

    def started(self, execution: Execution) -> None:
        node, http = execution.node, execution.target.template.http
        if http and http.success_condition and node.type == "Pod":
            node.outputs = node.outputs or Values()
            response = Parameter(name=names.RESPONSE, value_from=ValueFrom(path=_RESPONSE_FILE))
            node.outputs.parameters.append(response)


def add_container(pod: PodDraft) -> None:
    http, scope = pod.template.http, pod.execution.scope
    if not http:
        return
    helper = Helper(names.MAIN, "curl", ["curl"], [["no_headers"]])
    for header in http.headers:
        command = stores.header(scope.text(header.name), scope.text(header.value))
        if header.value_from:
            ref = header.value_from.secret_key_ref
            ref = structs.replace(ref, name=scope.text(ref.name), key=scope.text(ref.key))
            command = ["secret_header", command[1], helper.secret(ref)]
        helper.commands.append(command)
    body, options = f"{helper.home}/body", _options(http, scope, helper)
    condition = scope.text(http.success_condition)
    if "headers" in condition:
        options += "--dump-header", f"{helper.home}/response"
    helper.commands.append(["request", scope.text(http.url), *options, "--output", body])
    helper.commands.append(["save_response", _RESPONSE_FILE] if condition else ["expect_2xx"])
    # What the step neither declares nor uses is not reported, and so not copied to Kafka.
    reads_body = bool(re.search(r"response(?!\.(statusCode|headers))", condition))
    if reads_body or pod.execution.call.result:
        helper.about("body", [["only_if", body], ["cat", body]])
    wrapping = pod.add_helper_as_main(helper)
    wrapping.result, wrapping.only_in_log = reads_body, reads_body or "headers" in condition


def _options(http: Http, scope: Scope, helper: Helper) -> list[str]:
    method = scope.text(http.method) or "GET"
    if not re.fullmatch("[A-Za-z]+", method):
        raise Invalid(f"http.method '{method}' is not valid")
    options = ["--max-time", str(http.timeout_seconds)]
    if http.insecure_skip_verify:
        options.append("--insecure")
    file, encoded = f"{helper.home}/request", http.body_from and http.body_from.bytes
    if has_body := bool(encoded or http.body):
        helper.commands.append(helpers.put(file, encoded or scope.text(http.body)))
        helper.commands += [["decode", file]] if encoded else []
        options += "--data-binary", f"@{file}"
        if not any(header.name.lower() == "content-type" for header in http.headers):
            options += "--header", "Content-Type:"
    if method == "HEAD":
        return [*options, "--head"]
    # curl changes the method after a redirect, as browsers do, only if it chose that itself.
    return options if method == ("POST" if has_body else "GET") else [*options, "--request", method]


def judge(evaluator: Evaluator, execution: Execution) -> None:
    """Apply `successCondition`, if the response has come."""
    node, scope, http = execution.node, execution.scope, execution.target.template.http
    values = node.outputs or Values()
    response = next((p.value for p in values.parameters if p.name == names.RESPONSE), None)
    if not http or response is None:
        return
    values.parameters = [p for p in values.parameters if p.name != names.RESPONSE]
    status, *lines = response.splitlines() or [""]
    if not status.isdecimal():
        raise Invalid("the pod did not report the response's status")
    known: dict[str, Any] = {
        "request": {
            "method": scope.text(http.method),
            "url": scope.text(http.url),
            "body": scope.text(http.body),
            "headers": _headers([scope.text(f"{h.name}: {h.value}") for h in http.headers]),
        },
        "response": {"statusCode": int(status), "body": values.result, "headers": _headers(lines)},
    }
    if not execution.call.result:
        values.result = None
    if scope.holds(condition := scope.text(http.success_condition), known):
        evaluator.nodes.finish(node, SUCCEEDED)
    else:
        evaluator.nodes.finish(node, FAILED, f"successCondition '{condition}' evaluated false")


def _headers(lines: list[str]) -> dict[str, list[str]]:
    """Those of the last response, after any redirects, with names such as `Content-Type`."""
    headers: dict[str, list[str]] = {}
    for line in lines:
        name, colon, value = line.partition(":")
        if line.startswith("HTTP/"):
            headers = {}
        elif colon:
            canonical = "-".join(map(str.capitalize, name.split("-")))
            headers.setdefault(canonical, []).append(value.strip())
    return headers
