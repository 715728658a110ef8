"""The API and the commands that use it, under a real API server's RBAC."""

import asyncio
import itertools
import json
import os
import subprocess
import sys
import time
import uuid
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
import typer

from podwake.cli import main
from podwake.cli.source import Source
from podwake.console import reviews, service
from podwake.console.guard import PROXY_SECRET
from podwake.errors import Outage, PodwakeError
from podwake.explain import queries
from podwake.kinds.pod import Pod
from podwake.model.past import Where
from podwake.settings import Settings
from podwake.store.past import snapshot
from podwake.store.past.reader import Limits
from tests.support import tenants
from tests.support.api import Api
from tests.support.installation import RBAC, Installation
from tests.support.past import new_story
from tests.support.tenants import OTHER, SECRET, bind, console, get
from tests.support.tools import tool
from tests.support.waiting import eventually

CLUSTER = {"users": ("podwake", "alice", "bob", "carol", "dave")}
SHARED, PROXY = "the-shared-token", "the-proxys-secret"
LONG_AGO = "2020-01-01T00:00:00Z"
NAMES = ["web-0", "web", "rs/web", "ds/agent", "report", "victim", "hit", "stuck", "pending", "n1"]
NAMES += [f"web{SECRET}-0", f"web{SECRET[:2]}-0", "winner", f"{OTHER}/web-0", "load"]


@pytest.fixture(scope="module")
def world(kafka, postgres, cluster, tmp_path_factory):
    """alice may list pods in `shop`. bob may too, and nodes. carol may list pods everywhere."""
    cluster.kubectl("apply", "--validate=false", "-f", RBAC)
    for resource in "pods", "nodes":
        cluster.kubectl("create", "clusterrole", resource, "--verb=list", f"--resource={resource}")
    api = Api(cluster).fresh_namespace("shop")
    bind(cluster, "podwake-sign-in", "podwake")
    for user in "alice", "bob":
        bind(cluster, "pods", user, "shop")
    bind(cluster, "pods", "sso:sellers", "shop", "Group")
    bind(cluster, "nodes", "bob")
    bind(cluster, "pods", "carol")
    uid = api.call("GET", "/api/v1/namespaces/kube-system")["metadata"]["uid"]
    directory = tmp_path_factory.mktemp("podwake")
    with new_story(postgres) as story, Installation(kafka, postgres, None, directory) as podwake:
        story.database.bind(uid, "prod")
        uids = tenants.tell(story)
        # Or `status` would change 10 s from now, when the story's worker starts to count as dead.
        with story.database.transaction() as connection:
            connection.exec_driver_sql("UPDATE partitions SET seen_at = now() - interval '1h'")
        log = {"kafka": kafka, "topic_prefix": podwake.given["topic_prefix"]}
        settings = {"database_url": story.url, "console_auth": "kubernetes", **log}
        settings["console_timeout"] = 120
        settings["kubeconfig"] = str(cluster.kubeconfig_for("podwake"))
        more = {"console_proxy_secret": PROXY, "console_proxy_prefix": "sso:"}
        with console(console_token=SHARED, **settings, **more) as url:

            def ask(user, query, **parameters):
                return get(f"{url}/api/v1/{query}", cluster.tokens[user], **parameters)

            yield SimpleNamespace(**locals())


@pytest.fixture
def cli(world, monkeypatch, capsys, tmp_path):
    """Runs a command in this process, with these settings and no others."""
    command = typer.main.get_command(main.app)
    monkeypatch.setattr(main, "app", command.main)
    monkeypatch.setattr(Source, "_database", world.story.database)
    for name in [name for name in os.environ if name.startswith(("PODWAKE_", "KUBERNETES_"))]:
        monkeypatch.delenv(name)
    for name in "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "KUBECONFIG":
        monkeypatch.setenv(name, str(tmp_path / name))

    def run(*args, **settings):
        with monkeypatch.context() as patch:
            for name, value in settings.items():
                patch.setenv(f"PODWAKE_{name.upper()}", str(value))
            patch.setattr(sys, "argv", ["podwake", *args])
            capsys.readouterr()
            with pytest.raises(SystemExit) as ended:
                main.main()
        return ended.value.code, *capsys.readouterr()

    run.command = command
    return run


def leaked(text, typed):
    """Whether it has a name of the other tenant that the caller did not type itself."""
    for word in sorted((part for one in typed for part in one.split("/")), key=len, reverse=True):
        text = text.replace(word, "") if SECRET in word else text
    return SECRET in text


def requests_of(request_type, uids):
    """Parameters for a query. A required one that is not listed here fails the test."""
    values = {
        "name": NAMES,
        "text": [*NAMES, "shop/", "w", uids[f"web{SECRET}"]],
        "uid": [*uids.values()],
        "kind": ["pods", "events", "ns", "nodes", "pdb", "pv"],
        "namespace": ["shop", OTHER, OTHER[:-1]],
        "nodes": ["n1"],
        "node": ["n1"],
        "since": [LONG_AGO],
    }
    fields = [f for f in msgspec.structs.fields(request_type) if f.required or f.name in values]
    choices = [values[f.name] if f.required else [None, *values[f.name]] for f in fields]
    for chosen in itertools.product(*choices):
        given = {f.name: value for f, value in zip(fields, chosen, strict=True) if value}
        if "name" in given and given.keys() & {"kind", "uid", "node", "since"}:
            continue
        if not ("uid" in given and given.keys() & {"kind", "namespace", "since"}):
            yield given


def test_no_route_shows_a_namespace_user_anything_of_another_namespace(world, cluster):
    routes = service.application(Settings(), None, None).router.routes()
    paths = {route.resource.canonical for route in routes}
    assert {f"/api/v1/{name}" for name in queries.QUERIES} < paths
    hidden_uids = [f'"{uid}"' for name, uid in world.uids.items() if SECRET in name]
    for path in sorted(paths):
        if (name := path.removeprefix("/api/v1/")) in queries.QUERIES:
            tries = [*requests_of(queries.load(name).request_type, world.uids)]
        elif "{" in path:
            tries = [{"uid": one} for one in (*world.uids.values(), *NAMES)]
        else:
            tries = [{}, {"since": "9h"}, {"since": "9h", "namespace": OTHER}, {"q": "w"}]

        def fetch(user, given, path=path):
            where = path.format_map({word[1:-1]: given.get("uid") for word in path.split("/")})
            query = {} if "{" in path else given
            return get(world.url + where, cluster.tokens[user], **query)

        assert any(fetch("admin", given).status == 200 for given in tries), path
        for user, given in itertools.product(("alice", "bob"), tries):
            response = fetch(user, given)
            text = response.data.decode()
            assert response.status in (200, 400, 403, 404), (path, given, text)
            assert not leaked(text, given.values()), (path, given, text)
            assert not any(uid in text for uid in hidden_uids), (path, given, text)
            if response.status == 200 and "nodes" in given:  # never from only some of its pods
                assert response.json()["conclusion"] == fetch("admin", given).json()["conclusion"]


def questions(command, words=()):
    """Each command that can ask a server, with each of some arguments that might suit it."""
    for name, below in getattr(command, "commands", {}).items():
        yield from questions(below, (*words, name))
    flags = {flag for parameter in command.params for flag in parameter.opts}
    if {"--server", "--stale-after"} <= flags and "--console-address" not in flags:
        takes = any(parameter.param_type_name == "argument" for parameter in command.params)
        targets = [[], *([name] for name in (*NAMES, "pods", "ev") if takes)]
        period = ["--since", "9h"] if "--since" in flags else []
        places = [[], ["-n", OTHER]] if "-n" in flags else [[]]
        yield words, [[*words, *t, *period, *n] for t in targets for n in places]


def test_every_command_prints_as_from_the_database_and_leaks_nothing(world, cluster, cli):
    found = dict(questions(cli.command))
    assert {("why", "pod"), ("why", "drain"), ("get",), ("status",)} < found.keys()
    now = time.time()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda: now)
        for words, tries in found.items():
            answered = 0
            for args in tries:
                _, *own = cli(*args, server=world.url, token=cluster.tokens["alice"])
                assert not leaked("".join(own), args), (args, own)
                if answered < 4 and "-n" not in args:
                    for output in [], ["-o", "json"]:
                        direct = cli(*args, *output, database_url=world.story.url, **world.log)
                        assert cli(*args, *output, server=world.url, token=SHARED) == direct
                        assert direct[0] == 2 or "prod" in direct[1] + direct[2], (args, direct)
                    answered += direct[0] != 2
            assert answered, words


def test_why_pod_tells_a_namespace_user_what_it_safely_can(world):
    def why(user, name):
        return world.ask(user, "why-pod", name=name).json()

    assert f"winner{SECRET}" in why("admin", "victim")["conclusion"]
    assert OTHER in why("admin", "hit")["conclusion"]
    victim = why("alice", "victim")
    assert (victim["cause"], victim["last_state"]["node"]) == ("preemption", "n1")
    assert "a service account of another namespace" in why("alice", "hit")["conclusion"]
    assert "you may not list nodes" in json.dumps(why("alice", "web-0")["evidence"])
    # A node that is hidden is not a node that is missing.
    assert "is not ready" in why("bob", "stuck")["held_by"][0]
    assert "no kubelet on n2 has confirmed" in why("alice", "stuck")["held_by"][0]
    assert [why(user, "forced")["cause"] for user in ("bob", "alice")] == [
        "direct-delete",
        "unknown",
    ]


def test_what_is_hidden_cannot_be_told_from_what_does_not_exist(world):
    for query, field, hidden in (
        ("why-pod", "name", f"winner{SECRET}"),
        ("object-story", "uid", world.uids[f"web{SECRET}"]),
        ("list-changes", "namespace", OTHER),
    ):
        missing = f"{hidden[:-1]}x"
        told = [world.ask("alice", query, **{field: name}) for name in (hidden, missing)]
        assert told[0].status == told[1].status != 200
        assert told[0].data.decode().replace(hidden, missing) == told[1].data.decode()


def test_nodes_and_cluster_wide_answers_need_their_own_rights(world):
    def statuses(query, **given):
        users = "alice", "bob", "carol", "admin"
        return [world.ask(user, query, **given).status for user in users]

    assert statuses("list-objects", kind="nodes") == [403, 200, 403, 200]
    assert statuses("why-drain", nodes="n1") == [403, 403, 403, 200]
    assert statuses("list-objects", kind="pods", namespace=OTHER) == [403, 403, 200, 200]
    assert statuses("status") == [403, 403, 200, 200]
    told = [world.ask(user, "list-findings") for user in ("dave", "alice", "carol")]
    assert [len(one.json()["findings"]) for one in told] == [0, 1, 2]
    assert ["Podwake-Narrowed" in one.headers for one in told] == [True, True, False]


def test_a_proxys_headers_count_only_with_its_secret(world):
    def sees(headers, token=None):
        told = get(f"{world.url}/api/v1/list-findings", token, headers)
        return len(told.json()["findings"]) if told.status == 200 else told.status

    user = {"X-Forwarded-User": "erin", "X-Forwarded-Groups": "others, sellers"}
    assert sees(user) == sees(user | {PROXY_SECRET: "guess"}) == sees({}, "guess") == 401
    assert sees({PROXY_SECRET: PROXY}) == sees({}, PROXY) == 401
    assert sees(user | {PROXY_SECRET: PROXY}) == sees(user, PROXY) == 1
    assert sees({"X-Forwarded-User": "carol"}, PROXY) == 0  # It is sso:carol.
    assert sees({}, SHARED) == 2
    assert "prod" not in get(f"{world.url}/").data.decode()


def test_reviews_are_remembered_are_all_that_is_posted_and_deny_on_failure(
    world, cluster, monkeypatch
):
    def calls():
        return [(one.verb, one.resource) for one in cluster.requests("podwake")]

    monkeypatch.setattr(reviews, "REMEMBER", 3600)
    with console(**world.settings) as url:
        pods = f"{url}/api/v1/list-objects?kind=pods"
        before = len(calls())
        assert {get(pods, cluster.tokens["alice"]).status for _ in range(30)} == {200}
        assert len(calls()) - before < 10
        assert {call for call in calls() if call[0] != "get"} <= {
            ("create", "tokenreviews"),
            ("create", "subjectaccessreviews"),
        }
        cluster.kubectl("delete", "clusterrolebinding", "podwake-podwake-sign-in")
        try:
            nodes = f"{url}/api/v1/list-objects?kind=pods&namespace="
            eventually(lambda: get(nodes + uuid.uuid4().hex, cluster.tokens["alice"]).status, 503)
            assert get(pods, cluster.tokens["admin"]).status == 503
        finally:
            bind(cluster, "podwake-sign-in", "podwake")
            eventually(lambda: get(pods, cluster.tokens["admin"]).status, 200)


def test_the_kubeconfigs_token_goes_only_to_the_server_tied_to_its_context(world, cluster, cli):
    alice = {"kubeconfig": cluster.kubeconfig_for("alice")}
    code, _, said = cli("get", "pods", server=world.url, **alice)
    assert code == 2 and "sign in" in said and "podwake connect" in said
    assert "give an https URL" in cli("connect", "http://podwake.invalid", **alice)[2]
    assert "the podwake of prod" in cli("connect", world.url, **alice)[1]
    code, out, said = cli("get", "pods", **alice)
    assert code == 0 and "web-1" in out and "Only the namespaces" in said
    other_name = world.url.replace("127.0.0.1", "localhost")
    assert "sign in" in cli("get", "pods", server=other_name, **alice)[2]
    assert cli("disconnect", **alice)[0] == 0
    assert "sign in" in cli("get", "pods", server=world.url, **alice)[2]


def test_one_clusters_history_is_refused_under_anothers_context(world, cluster, cli, postgres):
    admin = {"kubeconfig": cluster.kubeconfig_for("admin")}
    assert cli("why", "drain", "n1", database_url=world.story.url, **admin)[0] == 3
    with new_story(postgres) as story, pytest.MonkeyPatch.context() as patch:
        story.database.bind("0123456789", "")
        story.node("n1")
        story.context(fresh_at=time.time())
        patch.setattr(Source, "_database", story.database)
        with console(database_url=story.url) as url:
            for source in {"server": url}, {"database_url": story.url}:
                code, out, said = cli("why", "drain", "n1", **source, **admin)
                assert (code, out) == (2, "") and "history of cluster-01234567" in said
                assert cli("--context=none", "why", "drain", "n1", **source, **admin)[0] == 0
            assert "another cluster" in cli("connect", url, **admin)[2]
            assert (
                "has no context 'x'" in cli("--context", "x", "get", "no", server=url, **admin)[2]
            )
        with pytest.raises(PodwakeError, match="another cluster"):
            asyncio.run(service.run(Settings(**world.settings | {"database_url": story.url})))


@pytest.mark.parametrize(
    ("query", "field", "given"),
    [
        ("list-objects", "items", {"kind": "pods"}),
        ("list-changes", "changes", {}),
        ("list-findings", "findings", {}),
        ("search", "found", {"text": "e"}),
    ],
)
def test_pages_add_up_to_the_whole(world, query, field, given):
    whole = world.ask("admin", query, limit=0, **given).json()[field]
    for limit in 1, 3:
        pages, after = [], ""
        while not pages or after:
            page = world.ask("admin", query, limit=limit, after=after, **given).json()
            pages.insert(0 if query == "list-changes" else len(pages), page[field])
            after = page["after"]
            assert page["more"] == bool(after)
        assert [item for page in pages for item in page] == whole


@pytest.mark.parametrize(
    ("query", "status", "said"),
    [
        ("why-pod", 400, "missing required field `name`"),
        ("why-pod?name=a&nmespace=b", 400, "did you mean namespace?"),
        ("why-pod?name=a&name=b", 400, "twice"),
        ("list-changes?since=yesterday", 400, "since"),
        ("list-changes?since=0001-01-01T00:00:00%2B14:00&until=9999-12-31T23:59:59Z", 200, ""),
        ("list-changes?after=x", 400, "previous page"),
        ("list-changes?limit=100001", 422, "greatest limit"),
        ("list-changes?namespace=shpo", 404, "did you mean shop?"),
        ("list-changes?cluster=other", 409, "history of prod"),
        ("search?text=%00", 400, "NUL"),
        ("nothing", 404, "no page"),
    ],
)
def test_a_bad_request_gets_its_cause(world, query, status, said):
    told = world.ask("admin", query)
    assert (told.status, told.json()["cluster"]["name"]) == (status, "prod")
    assert said in told.json().get("error", "")


def test_reads_are_limited_in_size_and_time(world):
    database = world.story.database

    def pods(seconds, rows):
        with snapshot(database, Limits(seconds, rows)) as past:
            return past.states(Where(Pod))

    with pytest.raises(PodwakeError, match="more than 2 records"):
        pods(60, 2)
    with database.transaction() as connection:
        connection.exec_driver_sql("LOCK TABLE objects")
        with pytest.raises(PodwakeError, match=r"more than 0\.2s"):
            pods(0.2, 100)
    assert len(pods(60, 100)) > 2


def test_a_connection_that_is_lost_between_reads_is_an_outage(world):
    database = world.story.database
    with pytest.raises(Outage, match="cannot use Postgres"), snapshot(database) as past:  # noqa: PT012
        pid = past._connection.exec_driver_sql("SELECT pg_backend_pid()").scalar()
        with database.statement() as other:
            other.exec_driver_sql(f"SELECT pg_terminate_backend({pid}, 60000)")
        past.states(Where(Pod))
    with snapshot(database) as past:
        assert past.states(Where(Pod))


def test_a_bug_gets_a_sentence_that_quotes_nothing(world, monkeypatch):
    monkeypatch.setattr(queries, "ask", lambda context, request: {}[SECRET])
    told = world.ask("alice", "list-findings")
    assert told.status == 500 and "this is a bug" in told.json()["error"]
    assert SECRET not in told.data.decode()


def test_the_openapi_document_describes_every_query(world):
    document = world.ask("dave", "openapi.json").json()
    assert {f"/api/v1/{name}" for name in queries.QUERIES} < document["paths"].keys()
    parameters = document["paths"]["/api/v1/why-pod"]["get"]["parameters"]
    assert [one["name"] for one in parameters if one["required"]] == ["name"]
    referred = {ref.partition('"')[0] for ref in json.dumps(document).split('"$ref": "')[1:]}
    assert referred <= {f"#/components/schemas/{n}" for n in document["components"]["schemas"]}


def test_commands_read_as_in_kubectl(world, cli):
    def out(*args):
        return cli(*args, server=world.url, token=SHARED)[1]

    assert out("-n", "shop", "get", "rs", "-o", "name") == "replicaset.apps/web\n"
    assert out("get", "no", "n1", "--no-headers", "--show-labels").split()[0] == "n1"
    assert out("get", "no", "n1", "--show-labels").split()[-1] == "gpus=4,pool=web"
    _, first, said = cli("get", "no", "-o=name", "--limit=1", server=world.url, token=SHARED)
    assert "--after /n1 shows the next" in said
    assert (first, out("get", "no", "-o=name", "--after", "/n1")) == ("node/n1\n", "node/n2\n")
    assert out("why", "victim").startswith("shop/victim was preempted")
    assert out("version") == out("--version") != ""
    assert "did you mean shop?" in cli("get", "po", "-nshpo", server=world.url, token=SHARED)[2]
    for selector, names in ("pool=web,", "n1"), ("gpus>2", "n1"), ("gpus<4", ""), ("pool>1", ""):
        assert out("get", "no", "-l", selector, "-o=name") == (names and f"node/{names}\n")


def test_as_a_kubectl_plugin_it_reads_times_in_the_users_zone_and_loads_no_database(world, cluster):
    at = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(world.story.now + 9 * 3600))
    env = {"PATH": str(Path(sys.executable).parent), "TZ": "JST-9", "PYTHONPROFILEIMPORTTIME": "1"}
    env |= {"PODWAKE_SERVER": world.url, "PODWAKE_TOKEN": SHARED, "PODWAKE_CONTEXT": "none"}

    def kubectl(*args):
        return subprocess.run([tool("kubectl"), *args], env=env, capture_output=True, text=True)

    listed, status = kubectl("podwake", "get", "po", "--at", at), kubectl("podwake", "status")
    assert "web-1" in listed.stdout and "Times are JST" in listed.stderr
    assert "The cluster is prod" in status.stdout and "msgspec" in status.stderr
    for library in "sqlalchemy", "psycopg", "confluent_kafka":
        assert library not in listed.stderr + status.stderr
    assert kubectl("__complete", "podwake", "why", "dr").stdout == "drain\n:4\n"
