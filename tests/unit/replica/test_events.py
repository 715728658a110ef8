import asyncio

from podwake.kinds.workload import ReplicaSet
from podwake.runtime.effects import Event
from podwake.runtime.writes.events import Recorder
from tests.support.objects import make


def posted(emit):
    """The subject and reason of each Event that reaches the server."""
    sent = []

    class Server:
        async def request(self, method, path, event):
            sent.append((event["involvedObject"]["name"], event["reason"]))

    async def run():
        recorder = Recorder(Server())
        emit(lambda name, *rest: recorder.emit(Event("test", make(ReplicaSet, name), *rest)))
        posting = asyncio.create_task(recorder.run())
        await asyncio.sleep(0)
        posting.cancel()

    asyncio.run(run())
    return sent


def test_a_busy_owner_gets_a_burst_and_silences_no_other():
    sent = posted(lambda emit: [emit(name, "Made", "") for name in ["busy"] * 100 + ["quiet"]])
    assert sent == [("busy", "Made")] * 25 + [("quiet", "Made")]


def test_a_warning_is_not_repeated():
    sent = posted(lambda emit: [emit("web", reason, "", True) for reason in ("A", "A", "B")])
    assert sent == [("web", "A"), ("web", "B")]


def test_events_that_would_pile_up_are_dropped():
    assert len(posted(lambda emit: [emit(f"o{n}", "Made", "") for n in range(3000)])) == 1000
