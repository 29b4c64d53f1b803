"""The kinds of value that options take. Each function puts one in standard form, or raises ValueError."""

import math
import re
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any


def checked(value: Any, kind: Any, within: tuple[float, float] | None) -> Any:
    if isinstance(kind, tuple):
        if value not in kind:
            raise ValueError(f"choose from {', '.join(kind)}")
        return value
    if kind is bool and value not in (True, False):
        raise ValueError("expected True or False")
    if kind in (int, float) and (not isinstance(value, Integral if kind is int else Real) or not math.isfinite(value)):
        raise ValueError(f"expected {'a whole' if kind is int else 'a finite'} number")
    if within and not within[0] <= value <= within[1]:
        raise ValueError(f"the range is {within[0]} to {within[1]}" if within[1] < math.inf else "it is too small")
    return kind(value)


def names(value: str | int | Sequence[str | int]) -> tuple[str, ...]:
    return (str(value),) if isinstance(value, str | int) else tuple(map(str, value))


def label(value: str | int) -> str:
    return str(value)


def name_of_column(value: str) -> str:
    if not value or not value.isprintable():
        raise ValueError("give a name on one line")
    return value


def pairs(value: str | Mapping | Sequence) -> tuple[tuple[str, str], ...]:
    if isinstance(value, str):
        if not all("=" in entry for entry in value.split(",")):
            raise ValueError("write it as KEY=VALUE,KEY=VALUE")
        return pairs([entry.split("=", 1) for entry in value.split(",")])
    items: Any = value.items() if isinstance(value, Mapping) else value
    return tuple((str(key).strip(), "" if mapped is None else str(mapped).strip()) for key, mapped in items)


def class_weights(value: str | Mapping[Any, float] | Sequence) -> str | tuple[tuple[str, str], ...] | None:
    if value == "none":
        return None
    if value != "balanced" and not all(0 <= float(weight) < math.inf for _, weight in pairs(value)):
        raise ValueError("a weight is a finite number, 0 or more")
    return "balanced" if value == "balanced" else pairs(value)


def character_lengths(value: str | int | Sequence[int]) -> str:
    text = "-".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    if text in ("auto", "0"):
        return text
    if not (match := re.fullmatch(r"([1-9])(?:-([1-9]))?", text)) or match[1] > (match[2] or match[1]):
        raise ValueError("write auto, 0, or lengths from 1 to 9 such as 3-5")
    return f"{match[1]}-{match[2] or match[1]}"


def memory_size(value: str | int) -> str:
    if not size_in_bytes(str(value)) >= 1 << 20:
        raise ValueError("the least is 1M")
    return str(value)


def file_size(value: str | int) -> str | None:
    if value == "none":
        return None
    size_in_bytes(str(value))
    return str(value)


def size_in_bytes(text: str) -> int:
    if not (match := re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([KMGT])I?)?B?", text.upper())):
        raise ValueError("write a size such as 512M or 2G")
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))


def encoding_name(name: str) -> str:
    "".encode(name)
    return name


def one_character(value: str) -> str:
    character = "\t" if value in ("tab", "\\t") else value
    if len(character) != 1:
        raise ValueError("give one character, or tab")
    return character


def delimiter_character(value: str) -> str:
    if not (character := one_character(value)).isascii() or character in '"\r\n\0':
        raise ValueError("give one ASCII character other than a quote, or tab")
    return character


def escape_character(value: str) -> str:
    return value if value == '"' else delimiter_character(value)


def thresholds(value: float | str | Mapping[str, float] | Sequence[Any]) -> float | tuple[tuple[str, str], ...] | None:
    """One number, or a number for each of some labels."""
    if isinstance(value, tuple | list) and len(value) < 2 and not any(isinstance(one, tuple | list) for one in value):
        return thresholds(value[0]) if value else None
    if isinstance(value, Real) or (isinstance(value, str) and "=" not in value):
        return checked(float(value), float, None)
    entries: Any = [value] if isinstance(value, str) else value
    found = (
        entries
        if isinstance(entries, Mapping)
        else [one.rsplit("=", 1) if isinstance(one, str) else one for one in entries]
    )
    if not isinstance(found, Mapping) and not all(len(one) == 2 for one in found):
        raise ValueError("give one number, or LABEL=P for each label")
    if not all(0 <= float(number) <= 1 for _, number in pairs(found)):
        raise ValueError("the range is 0 to 1")
    return pairs(found)


def anything(value: Any) -> Any:
    return value
