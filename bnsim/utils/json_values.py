"""Validated access to the values of a parsed JSON document."""

import math
import reprlib
from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from bnsim.utils.errors import ModelError, format_names


def build_json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook` for `json.loads` that raises ModelError for a duplicate key."""
    if len(fields := dict(pairs)) < len(pairs):
        ((duplicate_key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ModelError(f"the key {duplicate_key!r} occurs more than once in one object")
    return fields


class JsonValue(NamedTuple):
    """A value and its path in the document. Each method raises ModelError, naming the path, on a mismatch."""

    value: Any
    path: str = ""

    def require_condition(self, condition: object, requirement: str) -> None:
        """Raise unless `condition` is true. `requirement` completes the sentence "<path> must ..."."""
        if not condition:
            raise ModelError(f"{self.path or 'the document'} must {requirement}")

    def get_field(self, key: str) -> JsonValue:
        """Return one field of an object."""
        self.require_condition(
            isinstance(self.value, dict) and key in self.value, f"be an object with the key {key!r}"
        )
        return JsonValue(self.value[key], f"{self.path}.{key}" if self.path else key)

    def get_fields(self, *keys: str, optional_keys: Collection[str] = ()) -> list[JsonValue]:
        """Return the fields `keys` of an object that has no others, except `optional_keys`."""
        fields = list(map(self.get_field, keys))
        unknown_keys = [key for key in self.value if key not in keys and key not in optional_keys]
        self.require_condition(not unknown_keys, f"not have the keys {format_names(map(repr, unknown_keys))}")
        return fields

    def get_items(self, count: int | None = None) -> list[JsonValue]:
        """Return the items of a list, which must have `count` items unless that is None."""
        self.require_condition(isinstance(self.value, list), "be a list")
        self.require_condition(count in (None, len(self.value)), f"have {count} items, not {len(self.value)}")
        return [JsonValue(item, f"{self.path}[{index}]") for index, item in enumerate(self.value)]

    def get_choice(self, choices: Collection[str]) -> str:
        """Return a string that is one of `choices`."""
        self.require_condition(
            isinstance(self.value, str) and self.value in choices,
            f"be one of {format_names(choices)}, not {reprlib.repr(self.value)}",
        )
        return self.value

    def get_floats(self, *shape: int | None, minimum: float = -np.inf, maximum: float = np.inf) -> np.ndarray:
        """Return finite numbers in [minimum, maximum] as an array. None in `shape` is any positive length."""
        return self._get_array(shape, {int, float}, minimum, maximum)

    def get_positive_floats(self, *shape: int) -> np.ndarray:
        """Return finite, positive numbers as an array of this shape."""
        array = self.get_floats(*shape)
        self.require_condition((array > 0).all(), f"be positive, but has the value {array.min():g}")
        return array

    def get_probabilities(self, *shape: int) -> np.ndarray:
        """Return non-negative numbers that sum to 1 along the last axis, as an array of this shape."""
        array = self.get_floats(*shape, minimum=0)
        for total in np.ravel(array.sum(axis=-1)):
            self.require_condition(abs(total - 1) <= 1e-5, f"sum to 1, not to {total:.9g}")
        return array

    def get_boolean(self) -> bool:
        """Return true or false."""
        self.require_condition(isinstance(self.value, bool), "be true or false")
        return self.value

    def get_integers(self, *shape: int | None, minimum: int, maximum: int) -> np.ndarray:
        """Return integers in [minimum, maximum] as an array. None in `shape` is any positive length."""
        return self._get_array(shape, {int}, minimum, maximum)

    def _get_array(
        self, shape: tuple[int | None, ...], types: set[type], minimum: float, maximum: float
    ) -> np.ndarray:
        items, lengths = [self.value], []
        for length in shape:
            self.require_condition(all(type(item) is list and item for item in items), "be a non-empty list")
            lengths.append(length or len(items[0]))
            self.require_condition(
                all(len(item) == lengths[-1] for item in items),
                f"have {lengths[-1]} items along axis {len(lengths) - 1}",
            )
            items = [element for item in items for element in item] if len(items) > 1 else items[0]
        self.require_condition(
            set(map(type, items)) <= types, "hold numbers" if float in types else "hold integers"
        )
        try:
            array = np.array(items, np.float64 if float in types else np.int64)
        except OverflowError:
            array = np.array([np.inf])
        for extreme in (array.min().item(), array.max().item()):
            if not (math.isfinite(extreme) and minimum <= extreme <= maximum):
                raise ModelError(
                    f"{self.path} must be in [{minimum}, {maximum}] and finite, but has {extreme}"
                )
        return array.reshape(lengths)
