import pytest

from podwake.kinds.pod import Pod
from podwake.model.intents import DOUBT_LANDED, Intent, Intents, State
from podwake.model.view import View


@pytest.mark.parametrize(
    ("live", "counts"), [(None, False), (Pod(name="a", uid="u", owner_uid="owner"), True)]
)
def test_a_creation_that_the_log_never_shows_counts_only_while_its_pod_exists(live, counts):
    intents, intent = Intents(View(), lambda ended: None), Intent("owner", "create", "", "a")
    intents.add(intent)
    intents.landed(intent, "u", 5)
    assert (intents.expire(DOUBT_LANDED), intent.state) == ([], State.LANDED)
    assert (intents.expire(DOUBT_LANDED + 1), intent.state) == (["owner"], State.UNSURE)
    intents.read(intent, live, DOUBT_LANDED + 1)
    assert (intents.expire(DOUBT_LANDED + 2), intent.counts) == ([], counts)
