"""What the chart renders for given values, by the real helm."""

import subprocess
from importlib.metadata import version

import pytest
import yaml

from podwake import settings
from podwake.cli.run import SERVICES
from podwake.ingest.upgrade_order import awaited
from podwake.runtime.writes.gate import Gate
from tests.support import chart


def layout(values):
    """By StatefulSet, its replicas and services."""
    return {
        one["metadata"]["name"]: (one["spec"]["replicas"], *container(one)["args"][1:])
        for one in chart.render(values).values()
        if one["kind"] == "StatefulSet"
    }


def container(stateful_set):
    return stateful_set["spec"]["template"]["spec"]["containers"][0]


def settings_of(stateful_set):
    env = container(stateful_set)["env"]
    return settings.load({one["name"]: one.get("value", "") for one in env})


def test_the_plain_manifests_are_current():
    for file, text in chart.manifests().items():
        assert file.read_text() == text, "run `python -m tests.support.chart`"


def test_the_versions_agree():
    about = yaml.safe_load((chart.DEPLOY / "Chart.yaml").read_text())
    (image,) = yaml.safe_load((chart.DEPLOY / "kustomization.yaml").read_text())["images"]
    assert {about["version"], about["appVersion"], image["newTag"]} == {version("podwake")}


def test_by_default_one_pod_runs_everything_and_may_only_read():
    objects = chart.render({})
    assert objects.keys() == {
        *("StatefulSet/podwake", "Service/podwake", "ServiceAccount/podwake"),
        *("ClusterRole/podwake-observe", "ClusterRoleBinding/podwake-observe"),
    }
    assert layout({}) == {"podwake": (1, *SERVICES)}
    given = settings_of(objects["StatefulSet/podwake"])
    assert (given.enforce, given.console_address) == (set(), "127.0.0.1:8080")


@pytest.mark.parametrize(
    ("values", "apart"),
    [
        ({"enforce": ["replica"]}, {"replica": 2, "ingest": 2}),
        ({"enforce": "workflow, disruption"}, {"workflow": 2, "disruption": 2, "ingest": 2}),
        ({"enforce": ["all"]}, dict.fromkeys([*settings.CONTROLLERS, "ingest"], 2)),
        ({"services": {"history": {"replicas": 3}}}, {"history": 3, "ingest": 2}),
        ({"services": {"console": {"replicas": 2}}}, {"console": 2}),
        ({"services": {"workflow": {"replicas": 0}}}, {"workflow": 0}),
    ],
)
def test_services_that_enforce_or_are_scaled_leave_the_shared_pod(values, apart):
    wanted = {name: (count, name) for name, count in apart.items() if count}
    shared = (1, *(name for name in SERVICES if name not in apart))
    assert layout(values) == wanted | {"podwake": shared}


def test_each_role_is_bound_to_the_one_account_that_needs_it():
    values = {"enforce": "replica", "console": {"auth": "kubernetes"}}
    objects = chart.render(values | {"services": {"console": {"replicas": 1}}}, release="prod")
    bound = {
        one["roleRef"]["name"]: sorted(subject["name"] for subject in one["subjects"])
        for one in objects.values()
        if "roleRef" in one
    }
    assert bound == {
        "podwake-prod-observe": ["ingest", "podwake", "replica"],
        "podwake-prod-replica": ["replica"],
        "podwake-prod-replica-lock": ["replica"],
        "podwake-prod-sign-in": ["console"],
    }
    assert all(f"ClusterRole/{role}" in objects for role in bound)
    assert settings_of(objects["StatefulSet/console"]).console_auth == "kubernetes"


def test_the_services_lead_to_the_ports_that_their_pods_listen_on():
    values = {"console": {"auth": "token"}, "audit": {"enabled": True}}
    objects = chart.render(values | {"services": {"audit": {"replicas": 2}}})
    for name, owner in ("console", "podwake"), ("audit", "audit"):
        service, pods = objects[f"Service/{name}"]["spec"], objects[f"StatefulSet/{owner}"]
        assert service["selector"] == pods["spec"]["selector"]["matchLabels"]
        assert getattr(settings_of(pods), f"{name}_address") == f":{service['ports'][0]['port']}"
        assert service["publishNotReadyAddresses"] == (owner == "podwake")


def test_values_reach_the_pod_as_they_were_typed():
    env = {"PODWAKE_FINISHED_POD_THRESHOLD": 2_000_000, "PODWAKE_KAFKA": "a:1,b:2", "X": "no"}
    values = {"env": env, "image": {"repository": "host:5000/podwake", "tag": 20270102}}
    stateful_set = chart.render(values | {"nodeSelector": {"pool": "1"}})["StatefulSet/podwake"]
    given = settings_of(stateful_set)
    assert (given.finished_pod_threshold, given.kafka) == (2_000_000, "a:1,b:2")
    assert {"name": "X", "value": "no"} in container(stateful_set)["env"]
    assert container(stateful_set)["image"] == "host:5000/podwake:20270102"
    assert stateful_set["spec"]["template"]["spec"]["nodeSelector"] == {"pool": "1"}


@pytest.mark.parametrize("instance", ["podwake", "none", "team-a"])
def test_uninstalling_names_the_workflow_controllers_lease(instance):
    env = {"PODWAKE_WORKFLOW_INSTANCE": instance}
    gate = Gate(None, settings.load(env), "workflow", (), float)
    assert f"Lease/{gate.lease.name}" in chart.render({"env": env}, hooks=True)


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"image": {}}, "image.repository is not set"),
        ({"image": {"repository": "podwake:1"}}, "and the rest as image.tag"),
        ({"image": {"repository": "podwake", "tag": 1.10}}, "/image/tag"),
        ({"enforced": ["replica"]}, "'enforced' not allowed"),
        ({"enforce": ["replicas"]}, 'enforce cannot hold "replicas": choose from replica,'),
        ({"enforce": True}, "/enforce"),
        ({"enforce": "all", "services": {"replica": {"replicas": 0}}}, "with 0 replicas"),
        ({"services": {"ingest": {"replicas": 0}}}, "/services/ingest/replicas"),
        ({"services": {"histroy": {"replicas": 2}}}, "'histroy' not allowed"),
        ({"services": {"history": {"resources": {"limits": {"cpu": 1}}}}}, "pods of its own"),
        ({"console": {"auth": "oidc"}}, "one of 'none', 'token', 'kubernetes'"),
        ({"env": {"PODWAKE_ENFORCE": "all"}}, "is set by the chart: use enforce"),
        ({"env": {"PODWAKE_CONSOLE_TOKEN": "hunter2"}}, "put it in the Secret podwake"),
        ({"env": {"PODWAKE_DATABASE_URL": "postgresql://u:hunter2@db/x"}}, "put it in the Secret"),
    ],
)
def test_a_mistake_in_the_values_is_named(values, said):
    text = chart.with_image(values)
    done = subprocess.run(chart.command("template"), input=text, capture_output=True, text=True)
    assert done.returncode and said in done.stderr and "hunter2" not in done.stderr


def pod(name, image, ready=True, phase="Running", **metadata):
    labels = {"app.kubernetes.io/component": name.rpartition("-")[0]}
    return {
        "metadata": {"name": name, "labels": labels, **metadata},
        "spec": {"containers": [{"name": "podwake", "image": image}]},
        "status": {"phase": phase, "conditions": [{"type": "Ready", "status": str(ready)}]},
    }


@pytest.mark.parametrize(
    ("others", "names"),
    [
        ([pod("ingest-0", "1"), pod("replica-0", "1"), pod("replica-1", "2")], ["replica-0"]),
        ([pod("ingest-0", "1"), pod("replica-0", "2", ready=False)], []),
        ([pod("ingest-0", "1"), pod("replica-0", "1", deletionTimestamp="now")], []),
        ([pod("ingest-0", "1"), pod("replica-0", "1", phase="Failed")], []),
        ([pod("ingest-0", "1", ready=False), pod("replica-0", "1")], []),
        ([pod("replica-0", "1")], []),
    ],
)
def test_a_new_ingest_waits_for_old_readers_while_another_ingest_works(others, names):
    assert awaited([pod("ingest-1", "2", ready=False), *others], "ingest-1") == names
