"""Frozen dataclasses that cost little to define."""

from dataclasses import MISSING, Field, FrozenInstanceError, dataclass, field, fields
from typing import Any, ClassVar, dataclass_transform


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Value:
    """A subclass is a frozen dataclass.

    The decorator would compile six methods for each class, which together was a quarter of what a short run takes
    beyond importing NumPy. Here they are written once.
    """

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]
    _defaults: ClassVar[dict[str, Any]]
    _required: ClassVar[list[str]]

    def __init_subclass__(cls) -> None:
        cls.__doc__ = cls.__doc__ or cls.__name__  # or the decorator would work out a signature
        dataclass(cls, init=False, repr=False, eq=False)
        # A default that has a factory is made once, since no value ever changes.
        cls._defaults = {
            entry.name: entry.default if entry.default_factory is MISSING else entry.default_factory()
            for entry in fields(cls)
        }
        cls._required = [name for name, default in cls._defaults.items() if default is MISSING]

    def __init__(self, *values: Any, **named: Any) -> None:
        own = vars(self)
        own.update(self._defaults)
        own.update(zip(self._defaults, values, strict=False), **named)
        if len(own) > len(self._defaults) or any(own[name] is MISSING for name in self._required):
            raise TypeError(f"{type(self).__name__} is given too much or too little: {sorted(named)}")
        self.__post_init__()

    def __post_init__(self) -> None:
        """May check the fields."""

    def __setattr__(self, name: str, value: Any) -> None:
        raise FrozenInstanceError(name)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"
