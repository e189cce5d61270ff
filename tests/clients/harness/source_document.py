"""An OpenAPI document as openapi-core reads it, to judge requests without any of our code."""

import json
import re
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import qs_codec
import yaml
from jsonschema.validators import extend
from jsonschema_path import SchemaPath
from openapi_core import V30RequestValidator, V31RequestValidator
from openapi_core.datatypes import RequestParameters
from openapi_schema_validator import OAS30Validator
from werkzeug.datastructures import Headers, ImmutableMultiDict

from harness.origin import Received

_METHODS = ("get", "post", "put", "patch", "delete", "head", "options", "trace")
_CONVERTER = Path(__file__).resolve().parents[1] / "node_modules/.bin/swagger2openapi"
_HOST = "https://api.test"
_FORM = "application/x-www-form-urlencoded"
# openapi-core has to be told that these are JSON.
_MORE_JSON = ("*/*", "application/json-patch+json", "application/merge-patch+json")
# In a form, every value is text.
_WRITTEN = {"boolean": "true|false", "integer": "-?[0-9]+", "number": r"-?[0-9]+(\.[0-9]+)?"}


def _is_written_as(name: str) -> Callable[[object, object], bool]:
    return lambda _, value: isinstance(value, str) and bool(re.fullmatch(_WRITTEN[name], value))


_FormValidator = extend(  # type: ignore[no-untyped-call]
    OAS30Validator,
    # These would compare text with numbers.
    validators=dict.fromkeys(("minimum", "maximum"), lambda *_: ()),
    type_checker=OAS30Validator.TYPE_CHECKER.redefine_many(
        {name: _is_written_as(name) for name in _WRITTEN}
    ),
)


@dataclass(frozen=True)
class Operation:
    method: str
    path: str

    def __str__(self) -> str:
        return f"{self.method.upper()} {self.path}"


@dataclass
class _Request:
    """What openapi-core needs to know of a request."""

    parameters: RequestParameters
    host_url: str
    path: str
    method: str
    body: bytes | None
    content_type: str


class _Loader(yaml.CSafeLoader):
    """Reads dates, and words such as `on`, as text. That is what OpenAPI asks for."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
_Loader.add_constructor("tag:yaml.org,2002:value", lambda _, node: node.value)
_Loader.add_constructor(
    "tag:yaml.org,2002:bool",
    lambda _, node: {"true": True, "false": False}.get(node.value.lower(), node.value),
)


class SourceDocument:
    def __init__(self, file: Path) -> None:
        text = file.read_text()
        self.document: Any = (
            json.loads(text) if file.suffix == ".json" else yaml.load(text, _Loader)
        )
        if "swagger" in self.document:
            # openapi-core reads only OpenAPI 3.
            command: list[str | Path] = ["node", _CONVERTER, "--patch", "--warnOnly", file]
            self.document = json.loads(subprocess.check_output(command))
        self.document = _without_discriminators(self.document)

    def operations(self) -> Iterator[Operation]:
        for path, item in self.document["paths"].items():
            yield from (Operation(method, path) for method in item if method in _METHODS)

    def forget_parameter(self, name: str) -> None:
        """Takes it out of every operation's parameters, and out of what its form requires."""
        for operation in self.operations():
            declared = self.document["paths"][operation.path][operation.method]
            parameters = declared.get("parameters", [])
            declared["parameters"] = [each for each in parameters if each.get("name") != name]
            body = declared.get("requestBody", {})
            for media in body.get("content", {}).values():
                required = media["schema"].get("required", [])
                if name in required:
                    required.remove(name)
                    body["required"] = bool(required)

    def faults(self, operation: Operation, sent: Received) -> list[Exception]:
        """`sent` went to an integration whose `base_url` has no path."""
        item = self.document["paths"][operation.path]
        declared = item[operation.method] | {"security": [], "servers": [{"url": _HOST}]}
        target = urlsplit(sent.path)
        faults = list(self._take_bracketed(declared, target.query, sent.body))

        # Only this operation is offered, so that a request cannot pass as another's.
        path = operation.path.partition("#")[0].partition("?")[0]
        paths = {path: {"parameters": item.get("parameters", []), operation.method: declared}}
        is_3_0 = self.document["openapi"].startswith("3.0")
        validator = (V30RequestValidator if is_3_0 else V31RequestValidator)(
            SchemaPath.from_dict(self.document | {"paths": paths}),
            extra_media_type_deserializers=dict.fromkeys(_MORE_JSON, _read_json),
        )
        query = ImmutableMultiDict(parse_qsl(target.query, keep_blank_values=True))
        request = _Request(
            RequestParameters(query=query, header=Headers(sent.headers.items())),
            _HOST,
            unquote(target.path),
            sent.method.lower(),
            sent.body or None,
            sent.headers.get("Content-Type", ""),
        )
        return [*faults, *validator.iter_errors(request)]

    def _take_bracketed(self, declared: Any, query: str, body: bytes) -> Iterator[Exception]:
        """Judges what is in the style `deepObject`, and takes it out of `declared`.

        openapi-core reads that style only for flat objects. So a port of Express's parser
        decodes it, and openapi-core's own schema validator judges the result.
        """
        parameters = declared.get("parameters", [])
        bracketed = [each for each in parameters if each.get("style") == "deepObject"]
        declared["parameters"] = [each for each in parameters if each not in bracketed]
        schemas = {each["name"]: each["schema"] for each in bracketed}
        required = [each["name"] for each in bracketed if each.get("required")]
        yield from self._judge_form({"properties": schemas, "required": required}, query)

        form = declared.get("requestBody", {}).get("content", {}).get(_FORM, {})
        if any(each.get("style") == "deepObject" for each in form.get("encoding", {}).values()):
            del declared["requestBody"]
            yield from self._judge_form(form["schema"], body.decode())

    def _judge_form(self, schema: Any, form: str) -> Iterator[Exception]:
        values = qs_codec.decode(form, qs_codec.DecodeOptions(depth=20, parameter_limit=10_000))
        whole = schema | {"components": self.document.get("components", {})}
        yield from _FormValidator(whole).iter_errors(values)


def _read_json(body: bytes, **_: str) -> Any:
    return json.loads(body)


def _without_discriminators(value: Any) -> Any:
    """Without a mapping, openapi-core would look for a schema named after the value.

    A discriminator is only a hint, and the branches still have to fit.
    """
    if isinstance(value, list):
        return [_without_discriminators(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: _without_discriminators(inner)
        for key, inner in value.items()
        if key != "discriminator" or "propertyName" not in inner
    }
