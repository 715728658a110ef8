import json

import pytest
from msgspec.structs import replace

from podwake.controllers.workflow.cron import firing
from podwake.controllers.workflow.cron.schedule import Schedule
from podwake.controllers.workflow.engine.cluster_state import LaunchProblem
from podwake.controllers.workflow.engine.times import parse_time
from podwake.kinds.base import INSTANCE_LABEL
from podwake.kinds.times import stamp
from podwake.kinds.workflow import Workflow

NOON = int(parse_time("2026-01-01T12:00:00Z"))
NEW_YORK = "America/New_York"


@pytest.mark.parametrize(
    ("text", "zone", "after", "expected"),
    [
        ("*/20 9 ? * MON-fri", "", "01-02T09:30", ["01-02T09:40", "01-05T09:00"]),
        ("0 0 */10 * 1", "", "01-01T00:00", ["01-05T00:00", "01-11T00:00", "01-12T00:00"]),
        ("@daily", "Asia/Kolkata", "01-01T00:00", ["01-01T18:30", "01-02T18:30"]),
        ("CRON_TZ=Asia/Tokyo 0 9 * * *", "", "01-01T00:00", ["01-02T00:00"]),
        ("@every 1h30m", "", "01-01T00:00", ["01-01T01:30", "01-01T03:00"]),
        # 02:30 does not exist on 8 March, and 01:30 comes twice on 1 November.
        ("30 2 * * *", NEW_YORK, "03-07T12:00", ["03-08T07:00", "03-09T06:30"]),
        ("30 1 * * *", NEW_YORK, "10-31T12:00", ["11-01T05:30", "11-02T06:30"]),
        ("30 1 * * *", NEW_YORK, "11-01T06:10", ["11-02T06:30"]),
        ("30 * * * *", NEW_YORK, "11-01T05:00", ["11-01T05:30", "11-01T06:30", "11-01T07:30"]),
    ],
)
def test_a_schedules_times(text, zone, after, expected):
    schedule = Schedule(text, zone)
    start = time = parse_time(f"2026-{after}Z")
    for due in expected:
        before, time = time, schedule.next_after(time)
        assert stamp(time) == f"2026-{due}:00Z"
        assert schedule.latest(start, time) == schedule.latest(0, time + 59) == time
        assert schedule.latest(before, time - 1) is None


class Cron:
    """Is due every minute, and was first seen a second before noon."""

    def __init__(self, name="c", **spec):
        self.object = {
            "apiVersion": "argoproj.io/v1alpha1",
            "metadata": {"name": name, "namespace": "ns", "uid": "u", "labels": {"team": "a"}},
            "spec": {"schedules": ["* * * * *"], "workflowSpec": {"entrypoint": "e"}, **spec},
        }
        self.live, self.gone, self.problems, self.fired = {}, [], {}, []
        self.at(-1)

    def at(self, seconds, create=True):
        """Make passes until nothing changes."""
        while True:
            children = firing.Children([*self.live.values()], self.gone, self.problems)
            self.plan = firing.plan(self.object, children, NOON + seconds)
            self.object, self.gone = self.plan.cron, []
            for child in self.plan.delete:
                self.remove(int(child.uid))
            for child in self.plan.terminate:
                self.live[int(child.uid)] = replace(child, shutdown="Terminate")
            for name, manifest, at, new in self.plan.awaited:
                if new and create:
                    self.manifest = json.loads(bytes(manifest))
                    self.fired.append(at - NOON)
                    self.live[at - NOON] = Workflow(name=name, uid=str(at - NOON))
            if not self.plan.changed:
                return self

    def end(self, at, phase="Succeeded"):
        self.live[at] = replace(self.live[at], phase=phase, finished_at=NOON + at)
        return self

    def remove(self, at):
        self.gone.append(self.live.pop(at))
        return self

    def edit(self, **spec):
        self.object["spec"] |= spec
        return self

    @property
    def status(self):
        return self.object["status"]

    @property
    def conditions(self):
        return {condition["type"]: condition["message"] for condition in self.status["conditions"]}


def test_a_time_fires_once_even_if_its_workflow_is_deleted_or_the_clock_goes_back():
    cron = Cron(schedules=["* * * * *", "0 * * * *"])
    assert cron.plan.wake_at == NOON
    assert cron.at(0).status["active"][0]["uid"] == "0"
    assert cron.remove(0).at(1).at(-5).at(2).at(60).fired == [0, 60]
    assert cron.status["lastScheduledTime"] == "2026-01-01T12:01:00Z"


def test_replacing_the_object_does_not_fire_its_last_time_again():
    cron = Cron().at(0).remove(0)
    del cron.object["status"], cron.object["metadata"]["annotations"]
    assert cron.at(5).fired == [0]


def test_the_workflow_is_the_crons_own_and_of_its_instance():
    given = {"labels": {INSTANCE_LABEL: "other", "a": "b"}, "namespace": "other", "name": "other"}
    assert Cron(workflowMetadata=given).at(0).manifest["metadata"] == {
        "name": f"c-{NOON}",
        "labels": {"a": "b", "workflows.argoproj.io/cron-workflow": "c"},
        "annotations": {"workflows.argoproj.io/scheduled-time": "2026-01-01T12:00:00Z"},
        "finalizers": [],
        "ownerReferences": [
            {"apiVersion": "argoproj.io/v1alpha1", "kind": "CronWorkflow", "name": "c", "uid": "u"}
            | {"controller": True, "blockOwnerDeletion": True}
        ],
    }


@pytest.mark.parametrize(
    ("deadline", "late", "fired"),
    [(None, 30, [0]), (None, 90, []), (0, 1, [0]), (10, 30, []), (10**9, 7300, [7200])],
)
def test_only_the_last_missed_time_fires_and_only_within_its_deadline(deadline, late, fired):
    assert Cron(schedules=["@hourly"], startingDeadlineSeconds=deadline).at(late).fired == fired


@pytest.mark.parametrize(("deadline", "fired"), [(None, []), (30, [0])])
def test_resuming_makes_up_for_a_time_only_within_a_deadline(deadline, fired):
    cron = Cron(startingDeadlineSeconds=deadline).edit(suspend=True).at(-1).at(0)
    assert cron.edit(suspend=False).at(10).fired == fired


def test_a_new_schedule_makes_up_for_nothing():
    cron = Cron(schedules=["@yearly"], startingDeadlineSeconds=600)
    assert cron.edit(schedules=["@hourly"]).at(10).fired == []


@pytest.mark.parametrize(
    ("policy", "fired", "shutdown"),
    [("Allow", [0, 60], ""), ("Forbid", [0], ""), ("Replace", [0, 60], "Terminate")],
)
def test_concurrency_policy(policy, fired, shutdown):
    cron = Cron(concurrencyPolicy=policy).at(0).at(60).end(0).at(70)
    assert (cron.fired, cron.live[0].shutdown, cron.live[fired[-1]].shutdown) == (
        fired,
        shutdown,
        "",
    )


def test_outcomes_are_counted_once_and_history_is_trimmed():
    cron = Cron(successfulJobsHistoryLimit=1)
    for at, phase in (0, "Succeeded"), (60, "Failed"), (120, "Succeeded"), (180, "Error"):
        cron.at(at).end(at, phase).at(at + 1)
    cron.at(240).end(240).remove(240).at(241)
    assert [*cron.live] == [120, 180]
    assert (cron.status["succeeded"], cron.status["failed"], cron.status["active"]) == (3, 2, [])


def test_stop_strategy():
    cron = Cron(stopStrategy={"expression": "cronworkflow.succeeded >= 1"}).at(0).end(0).at(60)
    assert (cron.fired, cron.status["phase"]) == ([0], "Stopped")


@pytest.mark.parametrize(
    ("when", "fired"),
    [
        ("{{cronworkflow.labels.team}} == b", []),
        (
            "{{= cronworkflow.lastScheduledTime == nil"
            " || (now() - cronworkflow.lastScheduledTime).Seconds() > 90 }}",
            [0, 120],
        ),
    ],
)
def test_when(when, fired):
    cron = Cron(when=when).at(0).at(60).at(120)
    assert (cron.fired, cron.conditions) == (fired, {})


def test_a_refused_workflow_is_reported_until_one_is_submitted():
    cron = Cron().at(0, create=False)
    cron.problems = {f"c-{NOON}": LaunchProblem("no", True)}
    assert cron.at(1).conditions == {"SubmissionError": f"cannot submit c-{NOON}: no"}
    assert (cron.at(60).conditions, cron.status["failed"], cron.fired) == ({}, 1, [60])


@pytest.mark.parametrize(
    ("spec", "why"),
    [
        ({"schedules": []}, "spec.schedules is empty"),
        ({"schedules": ["* * * * * *"]}, "does not have 5 fields"),
        ({"schedules": ["61 * * * *"]}, "Bad minute"),
        ({"schedules": ["@every day"]}, "not a duration"),
        ({"timezone": "Mars/Olympus"}, "'Mars/Olympus' is not known"),
        ({"timezone": "America"}, "is not known"),
        ({"concurrencyPolicy": "Queue"}, "spec.concurrencyPolicy"),
        ({"stopStrategy": {"expression": "1 +"}}, "1 +"),
        ({"name": "n" * 53}, "longer than 52"),
    ],
)
def test_a_bad_spec_is_a_condition_and_never_fires(spec, why):
    cron = Cron(**spec).at(0)
    assert why in cron.conditions["SpecError"]
    assert not cron.fired
