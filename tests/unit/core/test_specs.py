"""Pod specs, templates and their changes, field managers, and the steps of a Workflow."""

import copy

import pytest

from podwake.kinds.base import Detail, Requirement, Writer
from podwake.kinds.pod import project_pod
from podwake.kinds.pod_spec import HostPort, NodeTerm, PodTerm, Spread, Toleration
from podwake.kinds.template import TEMPLATE, TemplateChange, TemplateChanges
from podwake.kinds.workflow import project_workflow
from podwake.kinds.workload import DEPLOYMENT, project_workload
from podwake.log.codec import Codec
from podwake.model.entries import Entry
from tests.support.manifests import POD_SPEC
from tests.unit.core.test_project import T1, T2, data

WEB = (Requirement("app", "In", ("web",)),)


def test_a_spec():
    notes = {"karpenter.sh/do-not-disrupt": "true", "vpaUpdates": "s3cret"}
    spec = project_pod(data({"annotations": notes}, spec=POD_SPEC)).spec
    assert [(c.name, c.init, c.sidecar) for c in spec.containers] == [
        ("proxy", True, True),
        ("app", False, False),
    ]
    assert spec.container("app").requests == {"cpu": 100, "memory": 64 << 20}
    assert spec.host_ports == (HostPort(8080, "TCP", "127.0.0.1"),)
    assert spec.tolerations == (Toleration("pool", "Equal", "web", "NoExecute", 60),)
    assert spec.node_affinity == (NodeTerm(WEB, (Requirement("metadata.name", "In", ("n1",)),)),)
    term = PodTerm("zone", WEB, ("shop",), (), ("track",), ("tenant",))
    assert spec.pod_affinity == spec.pod_anti_affinity == (term,)
    assert spec.spread == (Spread("zone", 1, WEB, 2, ("track",), False, True),)
    assert (spec.empty_dir, spec.claims, spec.inline_disks) == (True, ("data",), False)
    assert (spec.do_not_disrupt, spec.safe_to_evict, spec.vertically_scaled) == (True, None, True)


def test_siblings_share_one_spec_which_a_controllers_view_leaves_out():
    def sibling(n):
        token = {"name": f"kube-api-access-{n}", "projected": {}}
        return project_pod(data(spec=POD_SPEC | {"nodeName": f"n{n}", "volumes": [token]}))

    assert sibling(1).spec is sibling(2).spec
    codec = Codec()
    written = [codec.encode(Entry(1, 1.0, "CHANGED", sibling(n))) for n in (1, 2)]
    assert codec.decode(written[0]).object.spec is codec.decode(written[1]).object.spec
    assert Codec(lean=True).decode(written[0]).object.spec is None


@pytest.mark.parametrize(
    ("image", "kept"),
    [
        ("nginx", True),
        ("Registry.example.com:5000/a/b_c:V1.2-x", True),
        ("a/b:1@sha256:" + "0" * 64, True),
        ("user:s3cret@registry.example.com/a", False),
        ("https://example.com/a?token=s3cret", False),
    ],
)
def test_only_a_well_formed_image_is_copied(image, kept):
    (container,) = project_pod(data(spec={"containers": [{"image": image}]})).spec.containers
    assert container.image == (image if kept else "")


def owning(manager, time, fields, **more):
    return {"manager": manager, "time": time, "fieldsV1": {"f:spec": fields}, **more}


HELM = owning("helm", T1, {"f:template": {"f:metadata": {}, "f:spec": {}}})
SET = owning("kubectl-set", T1, {"f:template": {"f:spec": {}}})


def test_the_managers_of_a_field_come_latest_first():
    scale = owning("hpa", None, {"f:replicas": {}}, subresource="scale")
    odd = [{"manager": "odd", "fieldsV1": 3}, owning("late", T2, {"f:paused": {}})]
    found = project_workload(DEPLOYMENT, data({"managedFields": [HELM, SET, scale, *odd]}))
    assert found.template.writers == (Writer("kubectl-set", 60), Writer("helm", 60))
    assert found.scaled_by == (Writer("hpa", 0, "scale"),)


class Ingest:
    def __init__(self, logged=None):
        self.changes, self.logged = TemplateChanges(TEMPLATE), logged

    def see(self, generation, template, managers=(HELM,), log=True):
        given = data(
            {"generation": generation, "managedFields": managers}, spec={"template": template}
        )
        new = self.changes.compared(self.logged, project_workload(DEPLOYMENT, given), given)
        self.logged = new if log else self.logged
        return new.template.change


FIRST = {"spec": POD_SPEC}
SECOND = copy.deepcopy(FIRST)
SECOND["spec"]["containers"][0]["env"] = [{"name": "TOKEN", "value": "s3cret"}]
SECOND["metadata"] = {"annotations": {"kubectl.kubernetes.io/restartedAt": T1}}
PARTS = ("containers/app/env", "restart")


def test_a_change_names_its_parts_and_stands_until_the_next():
    ingest, change = Ingest(), TemplateChange(2, PARTS, Writer("kubectl-set", 60))
    assert ingest.see(1, FIRST) is None
    assert ingest.see(2, SECOND, (HELM, SET)) == change
    assert ingest.see(3, SECOND, (HELM, SET)) == change
    assert ingest.see(4, FIRST, (HELM, SET)) == TemplateChange(4, PARTS, None)


def test_a_list_that_is_ahead_of_the_watch_hides_no_change():
    ingest = Ingest()
    ingest.see(1, FIRST)
    ingest.see(3, FIRST, log=False)
    assert ingest.see(2, SECOND).parts == ingest.see(3, FIRST).parts == PARTS


def test_after_a_restart_the_parts_are_known_only_if_the_earlier_template_was_seen():
    first = Ingest()
    first.see(1, FIRST)
    assert Ingest(first.logged).see(2, SECOND) == TemplateChange(2, None, None)
    listed = Ingest(first.logged)
    assert listed.see(1, FIRST) is None
    assert listed.see(2, SECOND).parts == PARTS


def test_a_step_is_named_without_its_loop_item():
    outer = "w[0].outer(1:s3cret)"
    nodes = {
        "dag": {"name": outer, "templateName": "inner", "message": "child 'task' failed"},
        "task": {
            "name": f"{outer}.load(12:s3cret.x)(0)",
            "displayName": "s3cret",
            "boundaryID": "dag",
            "phase": "Failed",
            "message": "wait: Error (exit code 64): s3cret",
            "failedPodRestarts": 2,
        },
        "exit": {"name": "w.onExit"},
    }
    template = {
        "name": "inner",
        "dag": {"tasks": [{"name": "load", "continueOn": {"failed": True}}]},
    }
    found = project_workflow(data(spec={"templates": [template]}, status={"nodes": nodes}))
    dag, task, handler = found.nodes
    assert (task.step, task.item, task.continues, task.pod_restarts) == ("load", 12, True, 2)
    names = {"container": "wait", "reason": "Error"}
    assert task.detail == Detail("container-failed", names, {"exit_code": 64})
    assert dag.detail == Detail("child-failed", {"child": "task"})
    assert handler.hooked and "s3cret" not in repr(found)
