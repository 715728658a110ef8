import pytest

from podwake.console.links import Links
from podwake.explain.answer import ObjectSummary, moment

OBJECTS = [
    ("deployment", "Deployment", "shop", "web", 0),
    ("budget", "PodDisruptionBudget", "shop", "web", 0),
    ("later", "Pod", "shop", "db-0", 200),
    ("earlier", "Pod", "shop", "db-0", 100),
    ("word", "Pod", "shop", "ready", 0),
    ("foreign", "Pod", "other", "api-1", 0),
    ("node", "Node", "", "n1.example", 0),
]
LINKS = Links([ObjectSummary(*named, "", moment(at), None) for *named, at in OBJECTS])


@pytest.mark.parametrize(
    ("text", "at", "wanted"),
    [
        ("Deployment web and budget web", None, ["deployment", "budget"]),
        ("blocked by shop/web", None, []),
        ("db-0 is not ready on n1.example.", None, ["later", "node"]),
        ("pod ready, and db-0", 150, ["word", "earlier"]),
        ("api-1, unlike other/api-1", None, ["foreign"]),
        ("db-01 my-db-0 Xdb-0 app=db-0 image:db-0 registry/shop/db-0 node db-0", None, []),
    ],
)
def test_only_a_name_that_is_sure_becomes_a_link(text, at, wanted):
    pieces = LINKS.split(text, "shop", at and moment(at))
    assert [piece.uid for piece in pieces if piece.uid] == wanted
    assert "".join(piece.text for piece in pieces) == text


def test_the_subjects_own_name_leads_to_no_namesake():
    assert LINKS.split("shop/db-0 was evicted", own="earlier") == [("shop/db-0 was evicted", "")]
