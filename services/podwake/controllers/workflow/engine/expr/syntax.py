"""The grammar of expressions."""

import re
from typing import Any

from lark import Token, Transformer, Tree, v_args

from podwake.controllers.workflow.engine import meter
from podwake.controllers.workflow.engine.grammar import Grammar

Node = Tree[Any]

_GRAMMAR = r"""
?start: block
?block: pipe | "let" NAME "=" pipe ";" block -> let
?pipe: choice | pipe "|" NAME arguments -> piped
?choice: either
    | either "?" choice ":" choice
    | either "?" ":" choice -> otherwise
    | conditional
?conditional: "if" either "{" block "}" "else" ("{" block "}" | conditional) -> choice
?either: both (_OR both)*
?both: comparison (_AND comparison)*
?comparison: range | comparison COMPARE range
?range: sum | range DOTS sum -> binary
?sum: product | sum (PLUS | MINUS) product -> binary
?product: unary | product MULTIPLY unary -> binary
?unary: power | ("!" | "not") unary -> invert | (PLUS | MINUS) unary -> signed
?power: fallback | fallback POWER unary -> binary
?fallback: chain | chain "??" (fallback | prefixed)
prefixed: MINUS chain -> signed | "!" chain -> invert
?chain: atom | atom link+
?link: "." key -> member
    | "?." key -> optional
    | "[" pipe "]" -> member
    | "?." "[" pipe "]" -> optional
    | "[" [pipe] ":" [pipe] "]" -> slice
    | "." NAME arguments -> method
    | "?." NAME arguments -> optional_method
?atom: NUMBER -> number
    | STRING -> string
    | "true" -> true | "false" -> false | "nil" -> nil
    | NAME -> name
    | POINTER -> name
    | "." key -> field
    | NAME arguments -> call
    | "(" block ")" -> group
    | "[" (pipe ("," pipe)* ","?)? "]" -> array
    | "{" (pair ("," pair)* ","?)? "}" -> map
pair: (key | quoted_key | "(" block ")") ":" pipe
key: NAME
quoted_key: STRING -> string | NUMBER -> key
arguments: "(" (argument ("," argument)* ","?)? ")"
?argument: block | "{" block "}" -> group

_OR.2: /\|\||or\b/
_AND: /&&|and\b/
COMPARE: /[=!<>]=|[<>]|(not\s+)?(in|matches|contains|startsWith|endsWith)\b/
DOTS: ".."
PLUS: "+"
MINUS: "-"
POWER.2: "**" | "^"
MULTIPLY: /[*%]|\/(?![\/*])/
POINTER: /#(acc|index)?/
NAME: /[^\W\d]\w*/
NUMBER: /0[xob][0-9a-f_]+|([0-9][0-9_]*(\.[0-9][0-9_]*)?|\.[0-9]+)(e[-+]?[0-9]+)?/i
STRING: /'([^'\\\n]|\\.)*'|"([^"\\\n]|\\.)*"|`[^`]*`/
%ignore /\s+|\/\/[^\n]*/
%ignore /\/\*.*?\*\//s
"""
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[0-3][0-7]{2}|.)")
_ESCAPED = dict(zip("abfnrtv\\'\"", "\a\b\f\n\r\t\v\\'\"", strict=True))


def _literal(value: Any) -> Node:
    return Tree("literal", [value])


def _unescape(escape: re.Match[str]) -> str:
    code = escape[1]
    if code in _ESCAPED:
        return _ESCAPED[code]
    if len(code) == 1:
        raise ValueError(f"\\{code} is not an escape; write \\\\{code}, or use backquotes")
    point = int(code[1:], 16) if code[0].isalpha() else int(code, 8)
    return "\ufffd" if 0xD800 <= point <= 0xDFFF else chr(point)


@v_args(inline=True)
class _Simplify(Transformer[Token, Node]):
    """Turns tokens into values, and each shorthand into the form that it stands for."""

    def true(self) -> Node:
        return _literal(True)

    def false(self) -> Node:
        return _literal(False)

    def nil(self) -> Node:
        return _literal(None)

    def key(self, name: str) -> Node:
        return _literal(str(name))

    def number(self, text: str) -> Node:
        digits = text.replace("_", "").lower()
        prefixed = digits.startswith(("0x", "0o", "0b"))
        if not prefixed and not digits.isdecimal():
            return _literal(float(digits))
        if (value := int(digits, 0 if prefixed else 10)) >= 2**63:
            raise ValueError(f"{text} is too large")
        return _literal(value)

    def string(self, text: str) -> Node:
        return _literal(text[1:-1] if text[0] == "`" else _ESCAPE.sub(_unescape, text[1:-1]))

    def field(self, key: Node) -> Node:
        return Tree("chain", [Tree("name", ["#"]), Tree("member", [key])])

    def call(self, name: str, arguments: Node) -> Node:
        return Tree("call", [str(name), *arguments.children])

    def piped(self, first: Node, name: str, arguments: Node) -> Node:
        return Tree("call", [str(name), first, *arguments.children])

    def chain(self, head: Node, *links: Node) -> Node:
        meter.tick()
        if head == Tree("name", ["sprig"]) and links[0].data == "method":
            name, arguments = links[0].children
            head, links = self.call(f"sprig.{name}", arguments), links[1:]
        return Tree("chain", [head, *links]) if links else head


parse = Grammar(_GRAMMAR, _Simplify()).parse
