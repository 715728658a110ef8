"""Workflows' own metrics, from the spec to the text that Prometheus reads."""

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from podwake.controllers.workflow import custom_metrics
from podwake.controllers.workflow.custom_metrics import CustomMetrics, Source
from podwake.controllers.workflow.engine.samples import Sample
from tests.unit.workflow.world import World


def scrape(served):
    families = text_string_to_metric_families(generate_latest(served).decode())
    pairs = [
        (" ".join([s.name.removeprefix("argo_workflows_"), *s.labels.values()]), s.value)
        for family in families
        for s in family.samples
    ]
    assert len(pairs) == len(dict(pairs))
    return dict(pairs)


class Measured(World):
    def __init__(self, *arguments, **spec):
        super().__init__(*arguments, **spec)
        self.served, self.source = CustomMetrics(lambda: self.now), Source()

    def advance(self):
        super().advance()
        self.served.record("ns", self.source, self.plan.samples)
        return self


def metrics(**each):
    return {"prometheus": [{"name": name, "help": "h", **m} for name, m in each.items()]}


def test_each_attempt_and_the_workflow_report_once():
    status = [{"key": "status", "value": "{{status}}"}]
    of_step = metrics(
        tries={"labels": status, "counter": {"value": "1"}},
        codes={
            "when": "{{status}} == Failed",
            "histogram": {"value": "{{exitCode}}", "buckets": [2]},
        },
        left={"gauge": {"value": "{{= asInt(retries) + 1 }}", "operation": "Sub"}},
    )
    main = {"container": {"image": "i"}, "retryStrategy": {}, "metrics": of_step}
    world = Measured(main, metrics=metrics(runs={"labels": status, "counter": {"value": "1"}}))
    world.advance().finish("wf(0)", 3).advance().advance().run().advance()
    assert scrape(world.served) == {
        "tries Failed ns": 1,
        "tries Succeeded ns": 1,
        "codes_bucket 2.0 ns": 0,
        "codes_bucket +Inf ns": 1,
        "codes_sum ns": 3,
        "codes_count ns": 1,
        "left ns": -3,
        "runs Succeeded ns": 1,
    }


def test_a_real_time_gauge_runs_until_its_step_ends_or_its_workflow_is_gone():
    def gauge(variable):
        return metrics(
            **{variable[0]: {"gauge": {"realtime": True, "value": f"{{{{{variable}}}}}"}}}
        )

    step = {"name": "t", "container": {"image": "i"}, "metrics": gauge("duration")}
    main = {"steps": [[{"name": "a", "template": "t"}], [{"name": "b", "template": "ok"}]]}
    world = Measured(main, step, metrics=gauge("workflow.duration")).advance()
    world.now += 5
    assert scrape(world.served) == {"d ns": 5, "w ns": 5}
    world.finish("wf[0].a").advance().now += 5
    assert scrape(world.served) == {"d ns": 5, "w ns": 10}
    del world.source
    assert scrape(world.served) == {"d ns": 5}


def test_a_value_that_is_no_number_is_reported_and_fails_nothing():
    main = {"container": {"image": "i"}, "metrics": metrics(m={"gauge": {"value": "{{status}}"}})}
    world = Measured(main).run()
    assert world.outcome == ("Succeeded", "")
    assert "metric m: 'Succeeded' is not a number" in world.status["conditions"][0]["message"]


@pytest.mark.parametrize(
    ("metric", "problem"),
    [
        ({}, "exactly one of"),
        ({"name": "a b", "counter": {"value": "1"}}, "a name is"),
        ({"gauge": {"value": "1", "realtime": True}}, "real-time"),
        ({"gauge": {"value": "{{resourcesDuration.cpu}}"}}, "resourcesDuration is not supported"),
        ({"counter": {"value": "1"}, "labels": [{"key": "__name__"}]}, "labels[0].key"),
    ],
)
def test_a_bad_metric_is_refused(metric, problem):
    assert problem in World({"suspend": {}}, metrics=metrics(m=metric)).advance().outcome[1]


def test_namespaces_cannot_clash_or_pose_as_one_another():
    served = CustomMetrics()
    served.record("a", Source(), [Sample("m", (), "observe", 2)])
    posing = (("workflow_namespace", "a"),)
    served.record(
        "b", Source(), [Sample("m_sum", posing, "set", 9, 'x\n"\\'), Sample("m", (), "add", 1)]
    )
    found = scrape(served)
    assert (found["m_sum a"], found["m_sum b"], found["m b"]) == (2, 9, 1)


def test_a_flood_evicts_only_the_series_of_those_who_have_the_most(monkeypatch):
    monkeypatch.setattr(custom_metrics, "SERIES_PER_NAMESPACE", 10)
    monkeypatch.setattr(custom_metrics, "SERIES", 15)
    served = CustomMetrics()
    served.record("quiet", Source(), [Sample("m", (), "add", 1)])
    for namespace in ("x", "y"):
        served.record(namespace, Source(), [Sample(f"m{n}", (), "add", 1) for n in range(99)])
        assert len(scrape(served)) == {"x": 11, "y": 15}[namespace]
    assert scrape(served)["m quiet"] == 1
