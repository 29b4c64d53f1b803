"""Checking figures against the limits that a user set."""

from collections.abc import Callable

from streamlr.errors import GateError
from streamlr.options import Options, flag


def enforce(gates: Options, value_of: Callable[[str], float | None], name: str) -> None:
    """A gate min_x or max_x is checked against value_of("x"). One with no value to check fails."""
    for gate, limit in gates.changed().items():
        bound, _, metric = gate.partition("_")
        value, words = value_of(metric), metric.replace("_", " ")
        if value is None:
            raise GateError(f"{name}: these rows give no {words}, so {flag(gate)} {limit:g} cannot be met")
        if not (value >= limit if bound == "min" else value <= limit):
            side = "below" if bound == "min" else "above"
            raise GateError(f"{name}: the {words} is {value:.4f}, {side} {flag(gate)} {limit:g}")
