"""Serializing a JSON value as one line of YAML."""

import re
from functools import lru_cache
from typing import Any

import yaml

from directory.profile.entries import PlainScalar

_UNLIMITED_WIDTH = 2**31 - 1
# Matches line breaks, and numbers such as `1e3`, which YAML 1.2 reads as floats although PyYAML does not.
_NEEDS_DOUBLE_QUOTES = re.compile(r"[\n\r\x85\u2028\u2029]|\A-?[0-9.]+[eE][-+]?[0-9]+\Z")


class _Representer(yaml.representer.SafeRepresenter):
    """Represents a string on one line, with quotes wherever any YAML parser would read another type."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


class _LibyamlDumper(_Representer, yaml.CSafeDumper):
    """The default dumper."""


class _PythonDumper(_Representer, yaml.SafeDumper):
    """The slower dumper for emoji, which libyaml escapes, and for lone surrogates, which it rejects."""


def _build_string_node(dumper: Any, text: str) -> Any:
    style = '"' if _NEEDS_DOUBLE_QUOTES.search(text) else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=style)


def _build_plain_scalar_node(dumper: Any, text: PlainScalar) -> Any:
    """Write `text`, which was read without quotes, in the same form, so that `0.50` stays `0.50`."""
    tag = dumper.resolve(yaml.ScalarNode, text, (True, False))
    return dumper.represent_scalar(tag, str(text))


_Representer.add_representer(str, _build_string_node)
_Representer.add_representer(PlainScalar, _build_plain_scalar_node)


def to_yaml(value: Any, quote: str | None = None) -> str:
    """Serialize the JSON `value` as one line of YAML. If it is a string, `quote` selects its quote character."""
    if isinstance(value, str):
        return _dump_string(value, quote)
    return _dump_as_mapping_value(value)


@lru_cache(maxsize=4096, typed=True)
def _dump_string(text: str, quote: str | None) -> str:
    """Serialize `text`. The result is cached, because `directory export` writes the same keys in many files."""
    if quote:
        return _dump(text, default_style=quote)
    return _dump_as_mapping_value(text)


def _dump_as_mapping_value(value: Any) -> str:
    """Serialize `value` as it would appear after a key, without the markers that a whole YAML document gets."""
    if isinstance(value, list | dict):
        return _dump_flow_value(value)
    return _dump({"_": value}, default_flow_style=False).removeprefix("_: ")


def _dump_flow_value(value: Any) -> str:
    """Serialize `value` in flow style, one string at a time, because many collections have the same few strings."""
    if isinstance(value, str):
        return _dump_flow_string(value)
    if isinstance(value, list):
        return "[" + ", ".join(map(_dump_flow_value, value)) + "]"
    if isinstance(value, dict):
        return "{" + ", ".join(_dump_flow_key(key) + _dump_flow_value(item) for key, item in value.items()) + "}"
    return _dump([value], default_flow_style=True)[1:-1]


@lru_cache(maxsize=4096, typed=True)
def _dump_flow_string(text: str) -> str:
    return _dump([text], default_flow_style=True)[1:-1]


@lru_cache(maxsize=4096, typed=True)
def _dump_flow_key(key: str) -> str:
    """Serialize `key` and the colon after it."""
    return _dump({key: 0}, default_flow_style=True).removeprefix("{").removesuffix("0}")


def _dump(document: Any, **options: Any) -> str:
    options |= {"width": _UNLIMITED_WIDTH, "sort_keys": False, "allow_unicode": True}
    try:
        output: str = yaml.dump(document, Dumper=_LibyamlDumper, **options)
        if "\\U" not in output:
            return output.removesuffix("\n")
    except UnicodeEncodeError:
        pass
    return str(yaml.dump(document, Dumper=_PythonDumper, **options)).removesuffix("\n")
