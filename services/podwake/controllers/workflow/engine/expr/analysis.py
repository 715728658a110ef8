"""What can be told of an expression without running it."""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from lark import Tree

from podwake.controllers.workflow.engine.expr.dates import METHODS
from podwake.controllers.workflow.engine.expr.functions import FUNCTIONS
from podwake.controllers.workflow.engine.expr.syntax import Node


class Reference(NamedTuple):
    name: str
    """A dotted name, such as `steps.a.status`. A key that is computed stands as `*`."""
    required: bool
    """False where the expression allows for its absence, or computes part of its name."""


def check_calls(tree: Node) -> None:
    for node in tree.iter_subtrees():
        if node.data == "call":
            name, arguments = str(node.children[0]), node.children[1:]
            if name not in FUNCTIONS:
                raise ValueError(f"the function {name} is not supported by podwake")
            FUNCTIONS[name].check_count(name, len(arguments))
        elif node.data in ("method", "optional_method") and node.children[0] not in METHODS:
            raise ValueError(f"the method {node.children[0]} is not supported by podwake")


def references(
    node: Node, bound: frozenset[str] = frozenset(), required: bool = True
) -> Iterator[Reference]:
    children = [child for child in node.children if isinstance(child, Tree)]
    if node.data == "let":
        yield from references(children[0], bound, required)
        yield from references(children.pop(), bound | {str(node.children[0])}, required)
        return
    if node.data == "fallback":
        yield from references(children.pop(0), bound, required=False)
    elif _tests_for_nil(node):
        required = False
    head, *links = children if node.data == "chain" else [node]
    if head.data == "name":
        children = links
        if (root := str(head.children[0])) not in bound and not root.startswith("#"):
            path = list(takewhile(lambda link: link.data in ("member", "optional"), links))
            keys = [_key(link.children[0]) for link in path]
            certain = "*" not in keys and all(link.data == "member" for link in path)
            yield Reference(".".join([root, *keys]), required and certain)
    for child in children:
        yield from references(child, bound, required)


def _tests_for_nil(node: Node) -> bool:
    if node.data == "call":
        return node.children[0] in ("sprig.default", "sprig.empty", "sprig.coalesce")
    return node.data == "comparison" and Tree("literal", [None]) in node.children


def _key(node: Node) -> str:
    return str(node.children[0]) if node.data == "literal" else "*"
