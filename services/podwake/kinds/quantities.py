"""Resource quantities, in the units in which the scheduler counts them."""

import re
from collections.abc import Mapping
from fractions import Fraction
from math import ceil

from podwake.kinds.sharing import text

Resources = dict[str, int]
"""By resource name: CPU in millicores, and all else in whole units, such as bytes."""

_LARGEST = 2**63 - 1
_QUANTITY = re.compile(r"([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))(?:[eE]([-+]?[0-9]+)|([A-Za-z]*))")
_DECIMAL = dict(
    zip(("n", "u", "m", "", "k", "M", "G", "T", "P", "E"), range(-9, 19, 3), strict=True)
)
_BINARY = {f"{prefix}i": 1024**power for power, prefix in enumerate("KMGTPE", 1)}


def resources(given: Mapping[str, str]) -> Resources:
    return {text(name): amount(name, quantity) for name, quantity in given.items()}


def amount(resource: str, quantity: str) -> int:
    """Rounded up, and clamped to 63 bits."""
    parts = _QUANTITY.fullmatch(quantity)
    if not parts or (parts[3] and parts[3] not in _DECIMAL and parts[3] not in _BINARY):
        raise ValueError("not a quantity")
    if len(parts[1]) > 100:
        return _LARGEST
    exponent = min(max(int(parts[2] or _DECIMAL.get(parts[3], 0)), -200), 200)
    value = Fraction(parts[1]) * Fraction(10) ** exponent * _BINARY.get(parts[3], 1)
    return min(max(0, ceil(value * 1000 if resource == "cpu" else value)), _LARGEST)


def written(resource: str, value: int) -> str:
    """As a manifest would have it, such as `500m` or `128Mi`."""
    if resource == "cpu":
        return f"{value}m" if value % 1000 else str(value // 1000)
    if value and (resource.endswith(("memory", "storage")) or resource.startswith("hugepages-")):
        units = _BINARY | {unit: 10**power for unit, power in _DECIMAL.items() if power > 0}
        for unit, size in sorted(units.items(), key=lambda item: -item[1]):
            if value % size == 0:
                return f"{value // size}{unit}"
    return str(value)
