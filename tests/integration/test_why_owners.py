"""`why pod` follows a cause back to the owner behind it, and to what changed that."""

import pytest

from podwake.kinds.autoscaler import Autoscaler
from podwake.kinds.base import Condition, Writer
from podwake.kinds.cron_job import CronJob
from podwake.kinds.daemon_set import DaemonSet
from podwake.kinds.job import Job
from podwake.kinds.namespace import Namespace
from podwake.kinds.pod import Container
from podwake.kinds.pod_spec import ContainerSpec, PodSpec
from podwake.kinds.template import Template, TemplateChange
from podwake.kinds.workflow import Workflow
from podwake.kinds.workload import Deployment, ReplicaSet, StatefulSet
from podwake.store import tables
from tests.support.causes import chain, deleted_by, report, why


@pytest.mark.parametrize(
    ("reason", "words"),
    [("BackoffLimitExceeded", "passed its backoffLimit of 2"), ("DeadlineExceeded", "of 1m")],
)
def test_a_job_that_fails_gives_its_reason(story, reason, words):
    job = story.add(Job, "etl", backoff_limit=2, active_deadline_seconds=60)
    crashed = {
        "phase": "Failed",
        "containers": (Container("app", False, "terminated", "Error", 3),),
    }
    failed, running = story.pod("a", job, **crashed), story.pod("b", job)
    deleted_by(story, job, running)
    story.change(job, conditions=(Condition("FailureTarget", "True", reason, story.now),))
    stopped, first = why(story, running), why(story, failed)
    assert (stopped.cause, stopped.confidence) == ("job-failed", "observed")
    assert words in stopped.conclusion
    assert "exited with 3. Job etl then" in first.conclusion and words in first.conclusion


@pytest.mark.parametrize(
    ("phase", "expected"),
    [
        ("Running", ["owner-deleted", "cronjob-replace"]),
        ("Succeeded", ["finished-pod-cleanup", "cronjob-history"]),
    ],
)
def test_a_cron_job_replaces_or_prunes_a_job(story, phase, expected):
    cron = story.add(CronJob, "nightly")
    done = (Condition("Complete", "True", at=story.now),) if phase == "Succeeded" else ()
    job = story.add(Job, "nightly-1", cron, conditions=done)
    pod = story.pod("a", job, phase=phase)
    story.wait(600)
    story.delete(job)
    report(story, cron, "cronjob-controller", "SuccessfulDelete", "Deleted job nightly-1")
    answer = why(story, story.terminate(pod))
    assert chain(answer) == expected and "by CronJob nightly" in answer.conclusion


def test_a_suspended_job_that_fails_soon_after_was_suspended_first(story):
    job = story.add(Job, "etl")
    pod = story.pod("a", job)
    story.change(job, suspended=True)
    deleted_by(story, job, pod)
    failure = Condition("FailureTarget", "True", "DeadlineExceeded", story.now)
    story.change(job, suspended=False, conditions=(failure,))
    assert why(story, pod).cause == "job-suspended"


def test_a_force_deletion_amid_a_scale_down_is_not_the_controllers(story):
    owner = story.selecting(ReplicaSet, "web", replicas=1)
    pod = story.pod("a", owner, spec=PodSpec())
    story.change(owner, replicas=0)
    story.change(pod, deletion_at=story.now)
    assert why(story, pod).cause == "direct-delete"


def test_a_stateful_sets_pod_that_goes_out_of_turn_is_no_part_of_its_rollout(story):
    owner = story.add(StatefulSet, "db", replicas=11)
    old, new = ({"controller-revision-hash": revision} for revision in "12")
    pods = [story.pod(name, owner, labels=old) for name in ("db-9", "db-10")]
    for pod in pods:
        story.delete(story.terminate(pod))
        story.pod(pod.name, owner, labels=new)
    assert [why(story, pod).cause for pod in pods] == ["direct-delete", "rollout"]


def test_a_jobs_time_to_live_runs_out(story):
    done = (Condition("Complete", "True", at=story.now),)
    job = story.add(Job, "etl", conditions=done, ttl_seconds=300)
    pod = story.pod("a", job, phase="Succeeded")
    story.wait(300)
    story.change(job, deletion_at=story.now)
    assert chain(why(story, story.delete(pod))) == ["finished-pod-cleanup", "job-ttl"]


def test_a_finalizer_that_is_overdue_points_to_admission(story):
    pod = story.pod("a", phase="Succeeded", finalizers=("batch.kubernetes.io/job-tracking",))
    story.change(pod, deletion_at=story.now)
    assert "admission" not in why(story, pod).conclusion
    story.wait(600)
    conclusion = why(story, pod).conclusion
    assert "the Job controller must remove; that is overdue" in conclusion
    assert "admission" in conclusion


def test_a_workflows_pods_go_when_it_is_stopped_or_deleted(story):
    workflow = story.add(Workflow, "report", phase="Running")
    pending = story.pod("pending", workflow, phase="Pending")
    running, left = story.pod("running", workflow), story.pod("left", workflow)
    story.change(workflow, shutdown="Stop")
    about = {"kind": "Workflow", "namespace": "shop", "name": "report", "uid": workflow.uid}
    grounds = {"given": {}, "outcome": {"uids": [pending.uid]}, "log_id": "log", "position": {}}
    made = {"at": story.now, "rule": "delete", "enforced": True}
    story.journal.append(tables.decisions, about | grounds | made)
    story.terminate(pending)
    story.change(running, phase="Failed", reason="DeadlineExceeded", spec=PodSpec(deadline=1))
    story.wait(100)
    story.delete(workflow)
    story.terminate(left)
    answers = [why(story, pod) for pod in (pending, running, left)]
    assert [(a.cause, a.confidence, a.actor) for a in answers] == [
        ("workflow-ended", "observed", "podwake"),
        ("workflow-ended", "inferred", None),
        ("owner-deleted", "inferred", None),
    ]


@pytest.mark.parametrize(
    ("kind", "strategy"), [(StatefulSet, "strategy"), (DaemonSet, "update_strategy")]
)
def test_with_on_delete_a_pending_update_is_not_the_cause(story, kind, strategy):
    owner = story.add(kind, "db", **{strategy: "OnDelete"})
    pod = story.pod("db-0", owner, labels={"controller-revision-hash": "1"})
    story.delete(story.terminate(pod))
    story.pod("db-0", owner, labels={"controller-revision-hash": "2"})
    assert why(story, pod).cause == "direct-delete"


def test_a_force_deletion_after_a_graceful_one_is_shown(story):
    pod = story.terminate(story.pod("web", containers=(Container("app", state="running"),)))
    story.wait(10)
    story.delete(story.change(pod, deletion_grace=0, deletion_at=story.now - 10))
    assert "It was then force-deleted" in why(story, pod).conclusion


def test_a_recorded_namespace_settles_whether_it_was_deleted(story):
    namespace = story.add(Namespace, "brief", namespace="")
    early, late = (story.pod(name, namespace="brief") for name in "ab")
    story.delete(early)
    story.change(namespace, deletion_at=story.now)
    story.wait(5)
    story.delete(late)
    answers = [why(story, pod) for pod in (early, late)]
    assert [answer.cause for answer in answers] == ["direct-delete", "namespace-deleted"]
    assert not any("may itself" in fact.text for fact in answers[0].evidence)


@pytest.mark.parametrize(
    ("manager", "event", "link"),
    [
        ("kube-controller-manager", True, ("autoscaling", "observed", "horizontal-pod-autoscaler")),
        (
            "kube-controller-manager",
            False,
            ("autoscaling", "inferred", "horizontal-pod-autoscaler"),
        ),
        ("k3s", False, ("autoscaling", "inferred", "horizontal-pod-autoscaler")),
        ("argocd-controller", False, ("spec-change", "observed", "argocd-controller")),
    ],
)
def test_a_scale_down_names_the_autoscaler_only_if_it_did_it(story, manager, event, link):
    deployment = story.add(Deployment, "web", replicas=1)
    hpa = story.add(Autoscaler, "web", target_kind="Deployment", target_name="web")
    owner = story.selecting(ReplicaSet, "web-1", deployment, replicas=1, rollout="1")
    pod = story.pod("a", owner)
    story.change(deployment, replicas=0, scaled_by=(Writer(manager),))
    if event:
        report(
            story, hpa, "hpa", "SuccessfulRescale", "New size: 0; reason: All metrics below target"
        )
    story.change(owner, replicas=0)
    _, root = why(story, deleted_by(story, owner, pod)).chain
    story.delete(hpa)
    assert (root.mechanism, root.confidence, root.actor) == link


def template(image, change=None):
    return Template(PodSpec(containers=(ContainerSpec("app", image),)), change=change)


class Rollouts:
    """A Deployment of two pods, whose ReplicaSets are moved by hand."""

    def __init__(self, story):
        self.story, self.deployment = story, story.add(Deployment, "web", replicas=2)

    def revision(self, number, replicas=0, image="app:1"):
        fields = {"replicas": replicas, "rollout": str(number), "template": template(image)}
        return self.story.selecting(ReplicaSet, f"web-{number}", self.deployment, **fields)

    def add(self, owner, name):
        self.story.wait(1)
        return self.story.pod(name, owner)

    def drop(self, owner, pod, replicas):
        self.story.change(owner, replicas=replicas)
        self.story.delete(deleted_by(self.story, owner, pod))

    def replacements(self, *pods):
        return [(new := why(self.story, pod).replacement) and new.name for pod in pods]


def test_a_rollout_tells_what_changed_and_who_changed_it(story):
    web = Rollouts(story)
    old = web.revision(1, 1)
    pod = web.add(old, "a")
    change = TemplateChange(
        2, ("containers/app/env", "containers/app/image"), Writer("kubectl-set")
    )
    story.change(web.deployment, generation=2, template=template("app:2", change))
    web.add(web.revision(2, 1, "app:2"), "b")
    web.drop(old, pod, 0)
    assert why(story, pod).conclusion.endswith(
        "to revision 2 by kubectl-set: image of app app:1 -> app:2, env of app changed."
    )


def test_after_an_undo_the_replacement_is_no_pod_that_had_gone(story):
    web = Rollouts(story)
    first = web.revision(1, 2)
    a, b = web.add(first, "a"), web.add(first, "b")
    second = web.revision(2, 2)
    c, d = web.add(second, "c"), web.add(second, "d")
    web.drop(first, a, 1), web.drop(first, b, 0)
    story.change(first, rollout="3", replicas=2)
    web.add(first, "e"), web.drop(second, c, 1), web.add(first, "f"), web.drop(second, d, 0)
    assert web.replacements(a, b, c, d) == ["c", "d", "e", "f"]


def test_two_rollouts_close_together_share_no_replacement(story):
    web = Rollouts(story)
    first = web.revision(1, 2)
    a, b = web.add(first, "a"), web.add(first, "b")
    second = web.revision(2, 1)
    c = web.add(second, "c")
    web.drop(first, a, 1)
    third = web.revision(3, 2)
    web.add(third, "d"), web.drop(first, b, 0), web.add(third, "e"), web.drop(second, c, 0)
    assert web.replacements(a, b, c) == ["c", "d", "e"]


def test_with_recreate_each_old_pod_has_its_own_replacement(story):
    web = Rollouts(story)
    first = web.revision(1, 2)
    a, b = web.add(first, "a"), web.add(first, "b")
    story.change(web.deployment, generation=2, observed_generation=1)
    web.drop(first, a, 0), web.drop(first, b, 0)
    second = web.revision(2, 2)
    web.add(second, "c"), web.add(second, "d")
    assert web.replacements(a, b) == ["c", "d"]


def test_a_custom_controllers_rollout_is_no_scale_down(story):
    rollout = {"owner_api": "argoproj.io/v1alpha1", "owner_kind": "Rollout", "owner_name": "web"}
    old = story.selecting(
        ReplicaSet, "web-1", replicas=1, owner_uid="r", template=template("app:1"), **rollout
    )
    pod = story.pod("a", old)
    story.selecting(
        ReplicaSet, "web-2", replicas=1, owner_uid="r", template=template("app:2"), **rollout
    )
    story.change(old, replicas=0)
    answer = why(story, deleted_by(story, old, pod))
    assert (answer.cause, answer.confidence) == ("rollout", "inferred")
    assert "rollout of Rollout web: image of app app:1 -> app:2" in answer.conclusion
