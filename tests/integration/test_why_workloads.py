"""`why replicas`, `why job` and `why workflow`, on made-up histories."""

from podwake.explain.answer import moment
from podwake.explain.workflow.why import WhyWorkflow
from podwake.explain.workload.job import WhyJob
from podwake.explain.workload.why import WhyReplicas
from podwake.kinds.autoscaler import Autoscaler
from podwake.kinds.base import Condition, Detail, Writer
from podwake.kinds.cron_job import CronJob
from podwake.kinds.daemon_set import DaemonSet
from podwake.kinds.event import Event
from podwake.kinds.job import Job
from podwake.kinds.pod import Container
from podwake.kinds.pod_spec import ContainerSpec, PodSpec
from podwake.kinds.template import Template, TemplateChange
from podwake.kinds.workflow import Workflow, WorkflowNode
from podwake.kinds.workload import Deployment, ReplicaSet, StatefulSet
from podwake.model.audit import Batch, Call, Minute
from podwake.store import audit

PENDING = {"node": "", "phase": "Pending", "ready": False}
QUOTA = Detail(
    "quota", {"quota": "team", "resource": "pods", "requested": "1", "used": "2", "limit": "2"}
)


def template(image, memory=128, change=None):
    container = ContainerSpec("app", image=image, limits={"memory": memory << 20})
    return Template(PodSpec(containers=(container,)), change=change)


def event(story, about, reason, *details, **fields):
    subject = {"subject_kind": about.kind, "subject_name": about.name, "subject_uid": about.uid}
    said = {"reason": reason, "details": details, "count": 1, "last_at": story.now}
    fields.setdefault("namespace", about.namespace or "default")
    return story.add(Event, f"{reason}-{story.now}", **subject, **said, **fields)


def exited(code, name="main", **fields):
    return Container(name, state="terminated", exit_code=code, **fields)


def test_each_scheduling_failure_is_told_with_the_schedulers_counts(story):
    owner = story.selecting(ReplicaSet, "web", replicas=6)
    for name, detail in {
        "a": Detail("insufficient", {"resource": "cpu"}, {"count": 3}),
        "b": Detail("insufficient", {"resource": "cpu"}, {"count": 3}),
        "c": Detail("taint", {"taint": "gpu"}, {"count": 3}),
        "d": Detail("node-affinity", {}, {"count": 3}),
        "e": Detail("unbound-claim"),
    }.items():
        said = Condition("PodScheduled", details=(Detail("nodes", {}, {"total": 3}), detail))
        story.pod(name, owner, **PENDING, spec=PodSpec(), unscheduled=said)
    story.pod("f", owner, **PENDING, spec=PodSpec(gates=("example.com/quota",)))
    answer = story.ask(WhyReplicas("rs/web"))
    assert "pod a (and 1 more alike) is Pending because it fits none of 3" in answer.conclusion
    expected = "3 have too little cpu", "(gpu)", "node selector", "unbound", "example.com/quota"
    assert all(text in fact.text for text, fact in zip(expected, answer.troubles, strict=True))


def test_a_refusal_is_named_while_it_lasts_and_not_on_another_tenants_word(story):
    story.node()
    failure = Condition("ReplicaFailure", "True", "FailedCreate", details=(QUOTA,))
    story.selecting(ReplicaSet, "web", replicas=1, failure="FailedCreate", conditions=(failure,))
    said = story.ask(WhyReplicas("web")).conclusion
    assert "ResourceQuota team has too little pods left (1 requested, 2 of 2 used)" in said
    agent = story.selecting(DaemonSet, "agent", desired=2)
    event(story, agent, "FailedCreate", QUOTA, namespace="other")
    assert "refuses" not in story.ask(WhyReplicas("ds/agent")).conclusion
    event(story, agent, "FailedCreate", Detail("pod-security", {"level": "restricted"}))
    answer = story.ask(WhyReplicas("ds/agent"))
    assert "Pod Security level restricted" in answer.conclusion
    assert answer.evidence[0].text.startswith("agent: FailedCreate, 1 time: ")
    story.wait(10)
    story.pod("agent-a", agent)
    assert "refuses" not in story.ask(WhyReplicas("ds/agent")).conclusion


def test_a_stuck_rollout_tells_what_it_is_stuck_on_what_changed_and_who_did_it(story):
    story.node()
    web = story.add(Deployment, "web", replicas=1, template=template("web:1"))
    story.pod("old", story.selecting(ReplicaSet, "web-1", web, replicas=1, rollout="1"))
    story.wait(100)
    at, parts = story.now, ("containers/app/env", "containers/app/image", "volumes")
    change = TemplateChange(2, parts, Writer("kubectl-set"))
    story.change(web, template=template("web:2", 64, change), progress_deadline=600)
    new = story.selecting(ReplicaSet, "web-2", web, app="new", replicas=1, rollout="2")
    pulling = Container("app", state="waiting", reason="ErrImagePull")
    story.pod("new", new, "new", phase="Pending", ready=False, containers=(pulling,))
    assert "its rollout to revision 2 is under way" in story.ask(WhyReplicas("web")).conclusion
    story.wait(4000)
    story.change(web, conditions=(Condition("Progressing", "False", "ProgressDeadlineExceeded"),))
    assert story.ask(WhyReplicas("web")).conclusion == (
        "Deployment shop/web wants 1 and has 2, of which 1 ready: its rollout to revision 2 is "
        "stuck, and has passed its progress deadline of 10m; pod new is Pending: the image of "
        "container app cannot be pulled (ErrImagePull). 1h6m ago it got a new template by "
        "kubectl-set: image of app web:1 -> web:2, memory limit of app 128Mi -> 64Mi, "
        "env of app changed, volumes changed."
    )
    named = {"kind": "Deployment", "namespace": "shop", "name": "web"}
    call = Call(at=at - 0.1, done_at=at, verb="patch", username="deployer", **named)
    audit.add(story.database, Batch([call], [Minute("", at // 60 * 60, at - 1, at)]))
    assert "new template by deployer: " in story.ask(WhyReplicas("web")).conclusion


def test_a_rollout_that_is_held_on_purpose_says_so(story):
    story.node()
    revisions = {"current_revision": "a", "update_revision": "b", "updated_replicas": 1}
    db = story.selecting(StatefulSet, "db", replicas=2, **revisions)
    story.pod("db-0", db), story.pod("db-1", db)
    for fields, text, settled in (
        ({}, "its rollout has updated 1 of 2 pods", False),
        ({"partition": 1}, "its partition keeps ordinals below 1", True),
        ({"partition": 0, "strategy": "OnDelete"}, "only when you delete it", True),
    ):
        story.change(db, **fields)
        answer = story.ask(WhyReplicas("db"))
        assert text in answer.conclusion and answer.settled == settled


def test_two_writers_fight_but_one_autoscaler_does_not(story):
    story.node()
    web = story.selecting(ReplicaSet, "web", replicas=1)
    story.pod("a", web)
    story.add(Autoscaler, "scaler", target_kind="ReplicaSet", target_name="web")

    def take_turns(*managers):
        for replicas, manager in [*zip((2, 1), managers, strict=True)] * 7:
            story.wait(1)
            story.change(web, replicas=replicas, scaled_by=(Writer(manager),))
        return story.ask(WhyReplicas("web"))

    assert take_turns("kube-controller-manager", "kube-controller-manager").settled
    answer = take_turns("kube-controller-manager", "argocd-controller")
    assert not answer.settled
    assert (
        "HorizontalPodAutoscaler scaler sets 2, and argocd-controller sets 1" in answer.conclusion
    )
    story.wait(700)
    assert story.ask(WhyReplicas("web")).settled


def test_a_job_tells_its_own_reason_and_its_pods(story):
    story.node()
    job = story.add(Job, "load", backoff_limit=0, parallelism=1, active_deadline_seconds=90)
    event(story, job, "FailedCreate", QUOTA)
    story.wait(5)
    refused = moment(story.now - 1)
    pod = story.pod("load-a", job)
    assert story.ask(WhyJob("load")).state == "running"
    story.wait(10)
    killed = exited(137, reason="OOMKilled", finished_at=story.now)
    story.change(pod, phase="Failed", ready=False, containers=(killed,))
    for reason, text in (
        ("BackoffLimitExceeded", "passed its backoffLimit of 0"),
        ("DeadlineExceeded", "ran past its activeDeadlineSeconds of 1m30s"),
    ):
        story.change(job, failed=1, conditions=(Condition("Failed", "True", reason, story.now),))
        assert story.ask(WhyJob("job/load")).conclusion == (
            f"Job shop/load failed: it {text}. Of its pods, load-a failed: container main was "
            "OOM-killed."
        )
    earlier = story.ask(WhyJob("load", at=refused))
    assert earlier.state == "waiting" and "ResourceQuota team" in earlier.conclusion


def test_a_cron_job_replaces_prunes_and_skips(story):
    cron = story.add(CronJob, "nightly", schedule="0 3 * * *")
    assert story.ask(WhyJob("nightly")).state == "scheduled"
    for name, done, text in (
        ("nightly-1", False, "to make way for its next run"),
        ("nightly-2", True, "which keeps a limited history"),
    ):
        conditions = (Condition("Complete", "True", at=story.now),) if done else ()
        job = story.add(Job, name, cron, conditions=conditions)
        story.wait(100)
        story.delete(job)
        event(story, cron, "SuccessfulDelete", Detail("deleted-job", {"job": name}))
        assert f"by CronJob nightly, {text}" in story.ask(WhyJob(name)).conclusion
    story.add(Job, "nightly-3", cron, suspended=True)
    story.wait(100)
    event(story, cron, "JobAlreadyActive")
    answer = story.ask(WhyJob("cronjob/nightly"))
    assert "skipped a run" in answer.conclusion and len(answer.runs) == 3
    assert "Its latest Job, nightly-3 of 1m40s ago, is suspended" in answer.conclusion


def step(name, phase, *children, kind="Pod", at=1, **fields):
    fields = {"template": "run", "boundary": "main", "step": name.partition(".")[0]} | fields
    return WorkflowNode(name, kind, phase, children=children, finished_at=at, **fields)


def workflow(story, *steps, phase="Failed"):
    nodes = (WorkflowNode("main", "DAG", phase, "main"), *steps)
    finished_at = story.now if phase == "Failed" else 0
    return story.add(Workflow, "etl", phase=phase, finished_at=finished_at, nodes=nodes)


def test_a_workflow_leads_with_the_step_that_failed_it_and_its_last_attempt(story):
    made = workflow(
        story,
        step("optional", "Failed", continues=True),
        step("group", "Failed", kind="Steps", template="group", continues=True),
        step("inner", "Failed", boundary="group"),
        step("handled", "Failed", "fallback"),
        step("fallback", "Succeeded"),
        step("load", "Failed", "load.1", "load.2", kind="Retry"),
        step("load.1", "Failed", at=2),
        step("load.2", "Failed", "omitted", at=3),
        step("omitted", "Omitted", kind="Skipped"),
        step("notify", "Failed", boundary="", hooked=True),
    )
    for node, code in ("load.1", 1), ("load.2", 2):
        story.pod(node, made, phase="Failed", workflow_node=node, containers=(exited(code),))
    answer = story.ask(WhyWorkflow("etl"))
    assert answer.confidence == "observed" and answer.conclusion == (
        "Workflow shop/etl failed: step load (attempt 2) exited with 2 in pod load.2 "
        "(and 1 more step)."
    )


def test_a_deleted_pod_and_a_failed_helper_are_not_the_steps_own_exit(story):
    story.node()
    made = workflow(
        story,
        step("a", "Failed"),
        step("b", "Error", at=2),
        step("c", "Error", at=3),
        phase="Running",
    )
    pod = story.pod("pod-a", made, workflow_node="a")
    story.wait(5)
    story.terminate(pod)
    story.change(pod, phase="Failed", containers=(exited(143),))
    story.delete(pod)
    story.change(made, phase="Failed", finished_at=story.now)
    for node, containers in (
        ("b", (exited(0), exited(64, "wait"))),
        ("c", (exited(1, "init", init=True),)),
    ):
        story.pod(f"pod-{node}", made, phase="Failed", workflow_node=node, containers=containers)
    answer = story.ask(WhyWorkflow("etl"))
    assert "step a lost its pod: shop/pod-a was deleted directly" in answer.conclusion
    told = " ".join(fact.text for fact in answer.evidence)
    assert "container wait, which saves its outputs, exited with 64" in told
    assert "container init, which fetches its inputs, exited with 1" in told


def test_a_running_workflow_leads_with_the_task_in_trouble_until_it_is_deleted(story):
    story.node()
    tasks = [step(f"shard.{n}", "Running", at=0, item=n) for n in range(3)]
    made = workflow(story, *tasks, phase="Running")
    pods = [story.pod(f"pod-{task.item}", made, workflow_node=task.id) for task in tasks]
    story.wait(5)
    story.terminate(pods[1], disruption_reason="EvictionByEvictionAPI", disruption_at=story.now)
    answer = story.ask(WhyWorkflow("etl"))
    assert "is Running: step shard[1] lost its pod: shop/pod-1 was evicted" in answer.conclusion
    assert sorted(one.name for one in answer.steps) == ["main", "shard[0]", "shard[1]", "shard[2]"]
    story.delete(made)
    story.wait(120)
    answer = story.ask(WhyWorkflow("etl"))
    assert answer.conclusion == "Workflow shop/etl was deleted 2m ago, before it had finished."
    assert answer.label == "deleted"
