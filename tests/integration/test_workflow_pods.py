"""What happens in steps' pods, with real programs under bubblewrap, talking to loopback servers."""

import io
import json
import tarfile
import zipfile

import pytest

from podwake.sandbox.nodes import Nodes
from podwake.sandbox.process import free_port
from tests.integration.test_workflow_cli import Argo
from tests.support.kubelet import images
from tests.support.kubelet.bubblewrap import Bubblewrap
from tests.support.step_servers import PASSWORD, S3, Web, add_login, add_repository, injecting
from tests.support.tools import tool
from tests.support.waiting import eventually

CLUSTER = {"scheduler": True}
LOGIN = {
    "usernameSecret": {"name": "login", "key": "user"},
    "passwordSecret": {"name": "login", "key": "password"},
}


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with S3(tmp_path_factory.mktemp("s3")) as running:
        yield running


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    with Web(tmp_path_factory.mktemp("web")).serving() as running:
        yield running


@pytest.fixture(scope="module", autouse=True)
def podwake(cluster, install_for_module, busybox, web, tmp_path_factory):
    cluster.install_crds()
    podwake = install_for_module(enforce="workflow", workflow_registries=web.host)
    programs = map(tool, ("rclone", "git", "curl", "jq", "crane", "kubectl"))
    stand_ins = {"busybox*": images.busybox(busybox), "*": images.packaged(busybox, *programs)}
    runtime = Bubblewrap(tmp_path_factory.mktemp("pods"), stand_ins, connect_to=cluster)
    with Nodes(cluster.kubeconfig, runtime=runtime):
        podwake.run("ingest", "workflow")
        yield podwake


@pytest.fixture
def argo(api, tmp_path):
    add_login(api)
    return Argo(api, tmp_path)


@pytest.fixture
def prefix(api, s3):
    """Where the namespace's repository keeps artifacts."""
    add_repository(api, {"s3": s3.settings() | {"keyPrefix": api.namespace}})
    return api.namespace


def sh(line, **fields):
    return {"image": "busybox", "command": ["sh", "-ec", line], **fields}


def steps(*groups):
    """Templates in which `main` runs these groups, each a dict from a step's name to a template."""
    templates = [{"name": n, **t} for group in groups for n, t in group.items()]
    calls = {t["name"]: {"template": t["name"], **t.pop("call", {})} for t in templates}
    main = {"name": "main", "steps": [[{"name": n, **calls[n]} for n in group] for group in groups]}
    return json.dumps([main, *templates])


def lenient(**group):
    """A group whose steps may fail."""
    on = {"continueOn": {"failed": True, "error": True}}
    return {name: template | {"call": on} for name, template in group.items()}


def reads(line, **artifacts):
    inputs = [{"name": name, "path": f"/in/{name}", **a} for name, a in artifacts.items()]
    return {"inputs": {"artifacts": inputs}, "container": sh(line)}


def states(argo):
    assert argo.wait()[0]
    pods = (node for node in argo.nodes().values() if node["type"] in ("Pod", "Container"))
    return {node["displayName"]: (node["phase"], node.get("message", "")) for node in pods}


def succeeds(argo):
    assert set(states(argo).values()) == {("Succeeded", "")}, states(argo)
    assert argo.wait() == ("Succeeded", "")
    return argo.nodes()


def values(node):
    return {p["name"]: p["value"] for p in node["outputs"]["parameters"]}


def test_artifacts_pass_between_steps_in_argos_layout(argo, s3, prefix):
    make = """
        mkdir -p /tmp/tree/sub; cd /tmp/tree; echo one >a; ln a hard; ln -s a soft; echo two >sub/b
        echo three >'/tmp/-$(odd) name'; echo said; echo warned >&2
        test ! -e /podwake/private; ! grep -qs PODWAKE_SECRET /proc/[0-9]*/environ
    """.replace("$(", "$$(")
    outputs = [
        {"name": "tree", "path": "/tmp/tree", "globalName": "shared"},
        {"name": "odd", "path": "/tmp/-$(odd) name"},
        {"name": "plain", "path": "/tmp/tree/sub/", "archive": {"none": {}}},
        {"name": "zipped", "path": "/tmp/tree/sub", "archive": {"zip": {}}},
        {"name": "absent", "path": "/tmp/absent", "optional": True},
    ]
    given = [
        {"name": name, "from": f"{{{{steps.make.outputs.artifacts.{name}}}}}"}
        for name in ("odd", "plain", "zipped", "absent")
    ]
    given[1]["subPath"] = "b"
    shared = {"from": "{{workflow.outputs.artifacts.shared}}"}
    given += {"name": "tree", **shared}, {"name": "keyed", **shared}
    use = reads(
        """cd /in; test ! -e absent; test -L tree/soft; test -x {{inputs.artifacts.odd.path}}
        set -- $$(cat tree/hard tree/soft /work/tree/a odd plain zipped/b)
        test "$*" = 'one one one three two two'
        """,
        tree={},
        odd={"mode": 0o755},
        plain={},
        zipped={},
        absent={"optional": True},
        keyed={"path": "/work/tree"},
    )
    use["container"]["volumeMounts"] = [{"name": "work", "mountPath": "/work"}]
    use |= {
        "volumes": [{"name": "work", "emptyDir": {}}],
        "call": {"arguments": {"artifacts": given}},
    }
    logged = {"archiveLocation": {"archiveLogs": True}}
    argo.submit(
        steps(
            {"make": {"container": sh(make), "outputs": {"artifacts": outputs}, **logged}},
            {"use": use},
        )
    )
    made = succeeds(argo)["make"]

    folder = f"{prefix}/wf/wf-make{made['id'].removeprefix('wf')}"
    files = {"tree": "tree.tgz", "odd": "odd.tgz", "plain": "sub", "zipped": "zipped.zip"}
    assert {a["name"]: a["s3"] for a in made["outputs"]["artifacts"]} == {
        name: {"key": f"{folder}/{file}"}
        for name, file in (files | {"main-logs": "main.log"}).items()
    }
    assert s3.keys(folder) == ["main.log", "odd.tgz", "sub/b", "tree.tgz", "zipped.zip"]
    with tarfile.open(fileobj=io.BytesIO(s3.get(f"{folder}/tree.tgz")), mode="r:gz") as tree:
        assert {entry.name for entry in tree if entry.isreg()} == {
            "tree/a",
            "tree/hard",
            "tree/sub/b",
        }
    assert "sub/b" in zipfile.ZipFile(io.BytesIO(s3.get(f"{folder}/zipped.zip"))).namelist()
    assert sorted(s3.get(f"{folder}/main.log").split()) == [b"said", b"warned"]
    assert PASSWORD not in json.dumps([argo.status(), argo.pods()])
    assert "tree" in argo("get", "wf", "-o", "wide")


def test_an_artifact_that_is_missing_or_refused_is_an_error_that_says_why(argo, s3, prefix):
    wrong = s3.settings() | {"key": "k", "secretKeySecret": {"name": "login", "key": "user"}}
    output = {"name": "o", "path": "/bin/busybox"}
    group = lenient(
        missing=reads("true", a={"s3": {"key": "nothing"}}),
        optional=reads("test ! -f /in/a", a={"s3": {"key": "nothing"}, "optional": True}),
        unwritten={"container": sh("true"), "outputs": {"artifacts": [output | {"path": "/no"}]}},
        refused={"container": sh("true"), "outputs": {"artifacts": [output | {"s3": wrong}]}},
        failing={"container": sh("exit 3"), "outputs": {"artifacts": [output]}},
    )
    argo.submit(steps(group))
    found = states(argo)
    phase, message = found.pop("refused")
    assert phase == "Error" and "outputs.artifacts.o: " in message and "403" in message, message
    assert found == {
        "missing": (
            "Error",
            "podwake-load-rclone: Error (exit code 1): inputs.artifacts.a: not found",
        ),
        "optional": ("Succeeded", ""),
        "unwritten": ("Error", "outputs.artifacts.o: cannot read /no"),
        "failing": ("Failed", "main: Error (exit code 3)"),
    }
    assert [key.rpartition("/")[2] for key in s3.keys(prefix)] == ["o.tgz"]


def test_artifacts_outlive_argo_retry_which_rewrites_the_status_from_argos_types(argo, s3, prefix):
    make = {
        "container": sh("echo made >/tmp/o"),
        "outputs": {"artifacts": [{"name": "o", "path": "/tmp/o"}]},
    }
    given = [{"name": "a", "from": "{{steps.make.outputs.artifacts.o}}"}]
    use = reads("grep made /in/a", a={}, late={"s3": {"key": f"{prefix}/late"}})
    argo.submit(steps({"make": make}, {"use": use | {"call": {"arguments": {"artifacts": given}}}}))
    assert states(argo)["use"][0] == "Error"
    before = argo.nodes()["make"]["outputs"], argo.status()["artifactRepositoryRef"]
    s3.put(f"{prefix}/late", b"here")
    argo("retry", "wf")
    assert (succeeds(argo)["make"]["outputs"], argo.status()["artifactRepositoryRef"]) == before


def test_artifacts_are_deleted_when_their_strategy_says(argo, s3, prefix):
    def output(name, path="/tmp/file", **fields):
        return {"name": name, "path": path, "archive": {"none": {}}, **fields}

    outputs = [
        output("early", "/tmp/dir", artifactGC={"strategy": "OnWorkflowCompletion"}),
        output("late"),
        output("kept", s3={"key": f"{prefix}/wf/wf/dir-kept"}, artifactGC={"strategy": "Never"}),
    ]
    make = sh("cd /tmp; mkdir dir; echo | tee file dir/a dir/b")
    main = {"name": "main", "container": make, "outputs": {"artifacts": outputs}}
    argo.submit(json.dumps([main]), artifactGC={"strategy": "OnWorkflowDeletion"})
    succeeds(argo)
    eventually(lambda: argo.nodes()["wf"]["outputs"]["artifacts"][0].get("deleted"))
    assert s3.keys(f"{prefix}/wf/wf") == ["dir-kept", "file"]
    argo("delete", "wf")
    eventually(lambda: argo.api.get("Workflow", "wf"), None)
    assert s3.keys(f"{prefix}/wf/wf") == ["dir-kept"]


def test_helpers_fit_a_limit_range_and_the_deleting_pod_takes_a_templated_account(argo, s3, prefix):
    api = argo.api
    rule = {
        "type": "Container",
        "min": {"cpu": "100m", "memory": "100Mi"},
        "max": {"cpu": "700m", "memory": "300Mi"},
        "maxLimitRequestRatio": {"cpu": "1100m"},
    }
    ranges = f"/api/v1/namespaces/{api.namespace}/limitranges"
    api.call("POST", ranges, {"metadata": {"name": "range"}, "spec": {"limits": [rule]}})
    api.call("POST", api.path("ServiceAccount"), {"metadata": {"name": "cleaner"}})
    main = reads("cp /in/a /tmp/o", a={"raw": {"data": "x"}}) | {"name": "main"}
    main["container"]["resources"] = {"limits": {"cpu": "200m", "memory": "128Mi"}}
    main["outputs"] = {"artifacts": [{"name": "o", "path": "/tmp/o"}]}
    argo.submit(
        json.dumps([main]),
        arguments={"parameters": [{"name": "account", "value": "cleaner"}]},
        serviceAccountName="{{workflow.parameters.account}}",
        artifactGC={"strategy": "OnWorkflowCompletion"},
    )
    succeeds(argo)
    eventually(lambda: argo.nodes()["wf"]["outputs"]["artifacts"][0].get("deleted"))
    assert s3.keys(prefix) == []


def test_git_http_and_raw_artifacts(argo, web):
    web.git("repo", "init", "--initial-branch=main")
    for text in ("old", "new"):
        (web.directory / "repo" / "file").write_text(text)
        web.git("repo", "add", ".")
        web.git("repo", "commit", "-m", text)
    web.files["/file"] = b"served"
    git = {"repo": f"{web.url}/git/repo", **LOGIN}
    old, auth = web.git("repo", "rev-parse", "HEAD~"), {"basicAuth": LOGIN}
    awkward = "'; $(HOME) $$ `id` -é\n" * 8000
    step = reads(
        f"""cd /in; cat head/file old/file shallow/file http raw >/tmp/all
        ! grep -rq {PASSWORD} head/.git""",
        head={"git": git},
        old={"git": git | {"revision": old}},
        shallow={"git": git | {"revision": old, "depth": 1}},
        http={"http": {"url": f"{web.url}/file", "auth": auth}},
        raw={"raw": {"data": awkward}},
    )
    sent = {"url": f"{web.url}/sent", "auth": auth, "headers": [{"name": "X-Note", "value": "@a"}]}
    step["outputs"] = {
        "artifacts": [{"name": "o", "path": "/tmp/all", "archive": {"none": {}}, "http": sent}]
    }
    option = reads("true", a={"git": git | {"revision": "--upload-pack=touch /tmp/x"}})
    argo.submit(steps(lenient(step=step, option=option)))
    found = states(argo)
    assert found["step"] == ("Succeeded", "")
    assert found["option"][0] == "Error" and "refspec" in found["option"][1], found
    assert web.files["/sent"].decode() == "newoldoldserved" + awkward
    assert [headers["X-Note"] for method, _, headers, _ in web.requests if method == "PUT"] == [
        "@a"
    ]


def test_a_step_ends_with_main_whatever_runs_beside_it(argo):
    """Containers that a webhook injects also shrink the pod's termination messages."""
    forever = sh("sleep 600")
    text = "x" * 2900
    output = {"parameters": [{"name": "p", "valueFrom": {"path": "/tmp/p"}}]}
    shared = [{"name": "shared", "mountPath": "/shared"}]
    group = lenient(
        declared={
            "container": sh("until [ -e /shared/up ]; do sleep 0.1; done", volumeMounts=shared),
            "sidecars": [
                {"name": "s", **sh("touch /shared/up; sleep 600"), "mirrorVolumeMounts": True}
            ],
            "volumes": [{"name": "shared", "emptyDir": {}}],
        },
        injected={
            "metadata": {"labels": {"inject": "true"}},
            "container": sh(f"echo {text} >/tmp/p"),
            "outputs": output,
        },
    )
    with injecting(argo.api, [{"name": f"proxy-{n}", **forever} for n in range(3)]):
        argo.submit(steps(group))
        assert values(succeeds(argo)["injected"]) == {"p": text}
    eventually(argo.api.active, [])


def test_a_stopped_step_ends_before_the_exit_handler_starts(argo):
    main = {"name": "main", "container": {"image": "busybox", "command": ["sleep", "600"]}}
    patient = json.dumps({"terminationGracePeriodSeconds": 600})
    argo.submit(json.dumps([main]), onExit="ok", podSpecPatch=patient)
    eventually(lambda: argo.phase("wf"), "Running")
    argo("stop", "wf")
    eventually(lambda: len(argo.pods()), 2)
    assert argo.pods()["wf"]["status"]["phase"] == "Failed"
    assert argo.wait() == ("Failed", "Stopped with strategy 'Stop'")


def test_a_daemon_serves_later_steps_and_ends_with_its_template(argo):
    port = free_port()
    server = sh(f"echo served >/tmp/index.html; exec httpd -f -p 127.0.0.1:{port} -h /tmp")
    fetch = f"until wget -qO- http://127.0.0.1:{port} | grep served; do sleep 0.1; done"
    call = {"arguments": {"parameters": [{"name": "ip", "value": "{{steps.server.ip}}"}]}}
    client = {"inputs": {"parameters": [{"name": "ip"}]}, "container": sh(fetch), "call": call}
    argo.submit(
        steps({"server": {"daemon": True, "container": server}}, {"client": client}), parallelism=1
    )
    nodes = succeeds(argo)
    assert nodes["client"]["inputs"]["parameters"][0]["value"] == nodes["server"]["podIP"]
    eventually(argo.api.active, [])


def test_a_container_set_runs_in_order(argo):
    def members(**lines):
        containers = [
            {"name": name, **sh(line), "dependencies": needs}
            for name, (line, needs) in lines.items()
        ]
        mounts = [{"name": "w", "mountPath": "/w"}]
        return {"containers": containers, "volumeMounts": mounts, "retryStrategy": {"retries": 2}}

    volumes = {"volumes": [{"name": "w", "emptyDir": {}}]}
    good = members(
        main=("echo $ARGO_CONTAINER_NAME >>/w/order", ["b"]),
        a=("sleep 0.3; echo a >>/w/order", []),
        b=("echo b >>/w/order; test -e /w/again || { touch /w/again; false; }", ["a"]),
    )
    output = {"parameters": [{"name": "order", "valueFrom": {"path": "/w/order"}}]}
    late = members(main=("true", []), after=("sleep 0.3; echo late >/w/order", ["main"]))
    bad = members(first=("exit 7", []), second=("true", ["first"]))
    group = lenient(
        good={"containerSet": good, "outputs": output, **volumes},
        late={"containerSet": late, "outputs": output, **volumes},
        bad={"containerSet": bad, **volumes},
    )
    argo.submit(steps(group))
    found = states(argo)
    assert values(argo.nodes()["good"]) == {"order": "a\nb\nb\nmain"}
    assert values(argo.nodes()["late"]) == {"order": "late"}
    assert found["bad"] == ("Failed", "first: Error (exit code 7)")
    assert [found[name][0] for name in ("a", "b", "main", "second")] == ["Succeeded"] * 3 + [
        "Failed"
    ]
    assert "second" in argo("get", "wf")


def test_outputs_come_from_an_image_with_no_command(argo, web):
    image = web.add_image(
        "app", Entrypoint=["sh", "-c", 'echo "$0 $1" >/tmp/p', "two\nlines"], Cmd=["own"]
    )
    output = {"parameters": [{"name": "p", "valueFrom": {"path": "/tmp/p"}}]}
    patch = {"containers": [{"name": "main", **sh("echo patched >{{outputs.parameters.p.path}}")}]}
    group = lenient(
        default={"container": {"image": image}, "outputs": output},
        given={"container": {"image": image, "args": ["given"]}, "outputs": output},
        patched={"container": {"image": "x"}, "outputs": output, "podSpecPatch": json.dumps(patch)},
        unlisted={"container": {"image": "registry.invalid/app"}, "outputs": output},
    )
    argo.submit(steps(group))
    assert "registry.invalid is not in PODWAKE_WORKFLOW_REGISTRIES" in states(argo)["unlisted"][1]
    found = [values(argo.nodes()[name])["p"] for name in ("default", "given", "patched")]
    assert found == ["two\nlines own", "two\nlines given", "patched"]


def test_a_resource_is_made_and_awaited_under_the_steps_account(argo):
    api = argo.api
    api.create("ServiceAccount", "maker")
    rbac = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{api.namespace}"
    rule = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["*"]}
    api.call("POST", f"{rbac}/roles", {"metadata": {"name": "maker"}, "rules": [rule]})
    binding = {
        "metadata": {"name": "maker"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "maker"},
        "subjects": [{"kind": "ServiceAccount", "name": "maker"}],
    }
    api.call("POST", f"{rbac}/rolebindings", binding)

    def manifest(name, kind="ConfigMap"):
        return f"apiVersion: v1\nkind: {kind}\nmetadata: {{name: {name}}}\ndata: {{count: '1111'}}"

    queries = {"path": {"jsonPath": "{.data.state}"}, "filter": {"jqFilter": ".data | keys"}}
    made = {
        "resource": {
            "action": "create",
            "manifest": manifest("made"),
            "setOwnerReference": True,
            "successCondition": "data.state in (done, over), data.count > 2, !data.no",
            "failureCondition": "data.count < 2, metadata.ownerReferences.0.kind != Workflow",
        },
        "outputs": {"parameters": [{"name": n, "valueFrom": q} for n, q in queries.items()]},
    }
    fetched = {"name": "m", "path": "/tmp/m.yaml", "raw": {"data": manifest("other")}}
    apply = {"action": "apply", "manifestFrom": {"artifact": {"name": "m"}}}
    group = lenient(
        made=made,
        failing={
            "inputs": {"artifacts": [fetched]},
            "resource": apply | {"failureCondition": "data.count=1111"},
        },
        denied={"resource": {"action": "create", "manifest": manifest("s", "Secret")}},
    )
    delete = {"resource": {"action": "delete", "flags": ["configmap", "other"]}}
    argo.submit(steps(group, {"delete": delete}), serviceAccountName="maker")
    eventually(lambda: api.get("ConfigMap", "made") and argo.phase("made"), "Running")
    api.patch("ConfigMap", "made", {"data": {"state": "done"}})
    found = states(argo)
    assert values(argo.nodes()["made"]) == {"path": "done", "filter": '["count","state"]'}
    assert found["failing"][1].endswith("failure condition 'data.count=1111' evaluated true")
    assert f'"system:serviceaccount:{api.namespace}:maker" cannot create' in found["denied"][1]
    assert (found["delete"], api.get("ConfigMap", "other")) == (("Succeeded", ""), None)


def test_http_requests_come_from_pods(argo, web):
    web.files["/open"] = b"hello"
    secret = {"name": "X-Key", "valueFrom": {"secretKeyRef": {"name": "login", "key": "password"}}}
    url, absent = f"{web.url}/open", f"{web.url}/open/absent"
    condition = 'response.headers["Content-Type"][0] == "a/b" && response.body contains "ell"'
    group = lenient(
        post={"http": {"url": url, "method": "POST", "body": "@$(x)", "headers": [secret]}},
        absent={"http": {"url": absent}},
        expected={"http": {"url": absent, "successCondition": "response.statusCode == 404"}},
        met={"http": {"url": url, "successCondition": condition}},
        unmet={"http": {"url": url, "successCondition": "response.statusCode == 201"}},
    )
    when = {"when": "{{steps.post.outputs.result}} == hello"}
    argo.submit(steps(group, {"after": {"container": sh("true"), "call": when}}))
    assert states(argo) == {
        **dict.fromkeys(("post", "expected", "met", "after"), ("Succeeded", "")),
        "absent": ("Failed", "main: Error (exit code 1): received non-2xx response code: 404"),
        "unmet": ("Failed", "successCondition 'response.statusCode == 201' evaluated false"),
    }
    posts = [
        (h["X-Key"], body)
        for method, path, h, body in web.requests
        if (method, path) == ("POST", "/open")
    ]
    assert posts == [(PASSWORD, b"@$(x)")]
