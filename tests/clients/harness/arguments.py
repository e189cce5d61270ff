"""Makes up arguments that fit a tool's schema, as a model would."""

import math
import random
import uuid
from typing import Any

from jsonschema_rs import Draft202012Validator
from rstr.xeger import Xeger

_FORMATS = {
    "byte": "dGV4dA==",
    "date": "2026-03-01",
    "date-time": "2026-03-01T10:20:30Z",
    "duration": "PT5M",
    "email": "ann@shop.example",
    "hostname": "shop.example",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "time": "10:20:30Z",
    "uri": "https://shop.example/a?b=c",
    "uri-reference": "/a?b=c",
    "url": "https://shop.example/a",
}
# Each needs escaping somewhere in a request.
_WORDS = ["order 7", "a&b=c", "caf\N{LATIN SMALL LETTER E WITH ACUTE}", "50%", "x+y", "plain"]
_TRIES = 60
_FULL_DEPTH = 4


def make_arguments(schema: Any, rng: random.Random, *, optional: float) -> Any:
    """`optional` is the chance that each optional property is given. None if no try fitted."""
    validator = Draft202012Validator(schema, validate_formats=True)
    for tried in range(_TRIES):
        # With fewer properties, fewer can be at fault.
        chance = optional if tried < _TRIES // 3 else optional * (1 - tried / _TRIES)
        arguments = _Maker(schema.get("$defs", {}), rng, chance).make(schema, 0)
        if validator.is_valid(arguments):
            return arguments
    return None


class _Maker:
    def __init__(self, definitions: Any, rng: random.Random, optional: float) -> None:
        self.definitions, self.rng, self.optional = definitions, rng, optional

    def make(self, schema: Any, depth: int) -> Any:
        schema = self._chosen(schema)
        if "enum" in schema:
            return self.rng.choice(
                [value for value in schema["enum"] if value is not None] or [None]
            )
        declared = schema.get("type", "object" if "properties" in schema else "string")
        types = [declared] if isinstance(declared, str) else declared
        match self.rng.choice([name for name in types if name != "null"] or ["null"]):
            case "object":
                return self._object(schema, depth + 1)
            case "array":
                count = max(
                    schema.get("minItems", 0), 2 if depth < _FULL_DEPTH else int(depth < 12)
                )
                count = min(count, schema.get("maxItems", count))
                items = [self.make(schema.get("items", {}), depth + 1) for _ in range(count)]
                return _distinct(items) if schema.get("uniqueItems") else items
            case "string":
                return self._string(schema)
            case "integer" | "number":
                return self._number(schema)
            case "boolean":
                return self.rng.random() < 0.5
        return None

    def _chosen(self, schema: Any) -> Any:
        """The schema with its reference followed, and one of its alternatives laid over it."""
        schema = dict(schema)
        parts = list(schema.pop("allOf", []))
        if "$ref" in schema:
            parts.append(self.definitions[schema.pop("$ref").rpartition("/")[2]])
        for keyword in ("anyOf", "oneOf"):
            if branches := schema.pop(keyword, None):
                parts.append(
                    self.rng.choice([b for b in branches if b.get("type") != "null"] or branches)
                )
        for part in map(self._chosen, parts):
            properties = part.get("properties", {}) | schema.get("properties", {})
            required = [*schema.get("required", []), *part.get("required", [])]
            schema |= part | ({"properties": properties} if properties else {})
            schema |= {"required": required} if required else {}
        return schema

    def _object(self, schema: Any, depth: int) -> Any:
        properties, others = schema.get("properties", {}), schema.get("additionalProperties")
        chance = self.optional if depth <= _FULL_DEPTH else 0
        names = [name for name in properties if self.rng.random() < chance]
        made = {
            name: self.make(properties.get(name, {}), depth)
            for name in dict.fromkeys([*schema.get("required", []), *names])
        }
        if not properties and others is not False and (chance or schema.get("minProperties")):
            made["key"] = self.make(others or {}, depth)
        return made

    def _string(self, schema: Any) -> str:
        if "pattern" in schema:
            return str(Xeger(self.rng).xeger(schema["pattern"]))
        if schema.get("format") == "uuid":
            return str(uuid.UUID(int=self.rng.getrandbits(128), version=4))
        if schema.get("format") in _FORMATS:
            return _FORMATS[schema["format"]]
        word = self.rng.choice(_WORDS).ljust(schema.get("minLength", 0), "x")
        return word[: schema.get("maxLength")].strip()

    def _number(self, schema: Any) -> float:
        lowest = schema.get("minimum", schema.get("exclusiveMinimum", -math.inf) + 1)
        highest = schema.get("maximum", schema.get("exclusiveMaximum", math.inf) - 1)
        if lowest > highest:
            return float(lowest + highest) / 2
        number = min(max(self.rng.randint(1, 9) * schema.get("multipleOf", 1), lowest), highest)
        return int(number) if number == int(number) else float(number)


def _distinct(items: list[Any]) -> list[Any]:
    return [item for index, item in enumerate(items) if item not in items[:index]]
