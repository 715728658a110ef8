"""Runs a parsed expression."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from podwake.controllers.workflow.engine import meter
from podwake.controllers.workflow.engine.expr import operators, values
from podwake.controllers.workflow.engine.expr.dates import METHODS
from podwake.controllers.workflow.engine.expr.functions import FUNCTIONS
from podwake.controllers.workflow.engine.expr.signature import BOOL, NUMBER, predicate, truncated
from podwake.controllers.workflow.engine.expr.syntax import Node

_ORDERINGS = ("<", "<=", ">", ">=")


class Interpreter:
    """Each rule of the grammar has a method of the same name."""

    def __init__(self, resolve: Callable[[list[Any]], Any], now: float) -> None:
        self._resolve = resolve
        self._now = datetime.fromtimestamp(now, UTC)
        self._bound: dict[str, Any] = {}

    def value(self, node: Node) -> Any:
        meter.tick()
        return getattr(self, f"_{node.data}")(*node.children)

    def _with(self, names: dict[str, Any], node: Node) -> Any:
        outer, self._bound = self._bound, self._bound | names
        result = self.value(node)
        self._bound = outer
        return result

    def _literal(self, value: Any) -> Any:
        return value

    def _group(self, inner: Node) -> Any:
        return self.value(inner)

    def _name(self, name: str) -> Any:
        if name in self._bound:
            return self._bound[name]
        if name.startswith("#"):
            raise ValueError(f"{name} is used outside a predicate")
        return self._resolve([str(name)])

    def _let(self, name: str, value: Node, body: Node) -> Any:
        return self._with({name: self.value(value)}, body)

    def _array(self, *items: Node) -> Any:
        return values.charged([self.value(item) for item in items])

    def _map(self, *pairs: Node) -> Any:
        entries = (map(self.value, pair.children) for pair in pairs)
        return values.charged({values.expect(key, str): item for key, item in entries})

    def _choice(self, condition: Node, yes: Node, no: Node) -> Any:
        return self.value(yes if BOOL(self.value(condition)) else no)

    def _otherwise(self, condition: Node, no: Node) -> Any:
        return BOOL(self.value(condition)) or self.value(no)

    def _fallback(self, first: Node, second: Node) -> Any:
        return self.value(second) if (value := self.value(first)) is None else value

    def _either(self, *terms: Node) -> bool:
        return any(BOOL(self.value(term)) for term in terms)

    def _both(self, *terms: Node) -> bool:
        return all(BOOL(self.value(term)) for term in terms)

    def _invert(self, term: Node) -> bool:
        return not BOOL(self.value(term))

    def _signed(self, sign: str, term: Node) -> Any:
        number = NUMBER(self.value(term))
        return values.wrapped(-number) if sign == "-" else number

    def _binary(self, left: Node, sign: str, right: Node) -> Any:
        return operators.apply(self.value(left), str(sign), self.value(right))

    def _comparison(self, left: Node, sign: str, right: Node) -> Any:
        if sign in _ORDERINGS and left.data == "comparison" and left.children[1] in _ORDERINGS:
            # `a < b < c` means `a < b && b < c`.
            return self.value(left) and self._binary(left.children[2], sign, right)
        return self._binary(left, sign, right)

    def _call(self, name: str, *arguments: Node) -> Any:
        function = FUNCTIONS[name]
        lazy = [i for i, parameter in enumerate(function.parameters) if parameter is predicate]
        given = [
            self._closure(argument) if index in lazy else self.value(argument)
            for index, argument in enumerate(arguments)
        ]
        return function.apply(name, given, self._now)

    def _closure(self, body: Node) -> Callable[..., Any]:
        return lambda item, index=0, acc=None: self._with(
            {"#": item, "#index": index, "#acc": acc}, body
        )

    def _chain(self, head: Node, *rest: Node) -> Any:
        links = list(rest)
        root = str(head.children[0]) if head.data == "name" else "#"
        if root in self._bound or root.startswith("#"):
            value = self.value(head)
        else:
            # Variables are looked up by their whole path, so that only those in use are computed.
            path = [root]
            while links and links[0].data in ("member", "optional"):
                path.append(self.value(links.pop(0).children[0]))
            value = self._resolve(path)
        for link in links:
            if value is None and link.data.startswith("optional"):
                return None
            value = self._follow(value, link)
        return value

    def _follow(self, value: Any, link: Node) -> Any:
        if link.data == "slice":
            bounds = (None if end is None else truncated(self.value(end)) for end in link.children)
            return values.charged(values.expect(value, list, str)[slice(*bounds)])
        if link.data.endswith("method"):
            name, arguments = link.children
            given = [value, *map(self.value, arguments.children)]
            return METHODS[str(name)].apply(str(name), given, self._now)
        return values.member(value, self.value(link.children[0]))
