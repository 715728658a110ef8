"""String operations that expr-lang and sprig share. Each charges for its result beforehand."""

import base64
import re
from collections.abc import Iterable

from podwake.controllers.workflow.engine import meter
from podwake.controllers.workflow.engine.expr.values import charge_text


def upper(text: str) -> str:
    """Go maps each character to one character, where `str.upper` makes SS of ß."""
    return text.translate({ord(c): c.upper() for c in set(text) if len(c.upper()) == 1})


def lower(text: str) -> str:
    return text.translate({ord(c): c.lower()[0] for c in set(text)})


def repeat(text: str, count: int) -> str:
    if count < 0:
        raise ValueError("the count is negative")
    charge_text(len(text) * count)
    return text * count


def replace(text: str, old: str, new: str, count: int = -1) -> str:
    charge_text(text.count(old) * len(new))
    return text.replace(old, new, count)


def join(items: Iterable[str], separator: str = "") -> str:
    parts = list(items)
    charge_text(sum(map(len, parts)) + len(parts) * len(separator))
    return separator.join(parts)


def split(text: str, separator: str, count: int = -1) -> list[str]:
    """At most `count` parts, unless it is negative."""
    meter.charge(text.count(separator) * meter.VALUE_BYTES)
    if count == 0 or not text + separator:
        return []
    if separator:
        return text.split(separator, max(count - 1, -1))
    return [*text[: count - 1], text[count - 1 :]] if 0 < count < len(text) else list(text)


def split_after(text: str, separator: str, count: int = -1) -> list[str]:
    parts = split(text, separator, count)
    return [part + separator for part in parts[:-1]] + parts[-1:]


def strip(text: str, characters: str | None = None) -> str:
    if characters is None:
        return text.strip()
    distinct = "".join(set(characters))
    meter.charge(len(text) * (len(distinct) // 64))  # each end is searched for in `distinct`
    return text.strip(distinct)


def last_index(text: str, part: str) -> int:
    """`str.rfind` can take time in proportion to both lengths multiplied, but `find` cannot."""
    index = text[::-1].find(part[::-1])
    return index if index < 0 else len(text) - index - len(part)


def to_base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def from_base64(text: str) -> str:
    return base64.b64decode(re.sub("[\r\n]", "", text), validate=True).decode(errors="replace")


def parse_int(text: str) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,30}", text) or not -(2**63) <= int(text) < 2**63:
        raise ValueError(f"'{text[:100]}' is not an integer")
    return int(text)


def parse_float(text: str) -> float:
    if text != text.strip() or not text.isascii():
        raise ValueError(f"'{text[:100]}' is not a number")
    return float(text)
