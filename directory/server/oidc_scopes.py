"""The server's YAML file that maps OIDC users' verified email addresses and groups to scopes (permissions)."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError

from directory.authorization import GrantableScope
from directory.errors import InvalidFileError
from directory.models.validation import FalsyToDictValidator, format_validation_error
from directory.server.named_tokens import is_email_address
from directory.text.formatting import quote_for_message

_EXAMPLE_HINT = 'write entries such as `emails: {"ana@example.com": [write]}` and `groups: {support: [propose]}`.'


def normalize_email(email: str) -> str:
    """Lower-case the ASCII letters of `email`. `str.lower` would also map the Kelvin sign (U+212A) to `k`."""
    return email.encode().lower().decode()


def _validate_email_pattern(email_pattern: str) -> str:
    if not is_email_address(email_pattern) or "*" in email_pattern.removeprefix("*@"):
        raise ValueError("should be an email address or *@DOMAIN")
    return normalize_email(email_pattern)


def _split_scopes(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


_EmailPattern = Annotated[str, AfterValidator(_validate_email_pattern)]
_Scopes = Annotated[list[GrantableScope], BeforeValidator(_split_scopes)]


class ScopeMapping(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Literal["1"] = "1"
    emails: Annotated[dict[_EmailPattern, _Scopes], FalsyToDictValidator] = {}
    groups: Annotated[dict[str, _Scopes], FalsyToDictValidator] = {}

    def find_scopes(self, verified_email: str | None, groups: Iterable[str]) -> set[GrantableScope]:
        """Return all scopes granted to `verified_email`, to its domain or to `groups`.

        `verified_email` must be a result of `normalize_email`, or None.
        """
        scopes: set[GrantableScope] = set()
        if verified_email:
            scopes.update(self.emails.get(verified_email, ()))
            scopes.update(self.emails.get("*@" + verified_email.partition("@")[2], ()))
        for group in groups:
            scopes.update(self.groups.get(group, ()))
        return scopes


class _UniqueKeyLoader(yaml.BaseLoader):
    """Loads every scalar as text, so that a group may be named `no` or `007`, and rejects a repeated key."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[object, object]:
        seen_keys = set()
        for key_node, _ in node.value:
            key = str(key_node.value)
            if key in seen_keys:
                problem = f"the key {quote_for_message(key)} is repeated"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key_node.start_mark)
            seen_keys.add(key)
        return dict(super().construct_mapping(node, deep).items())


def read_scope_mapping(path: Path) -> ScopeMapping:
    """Return the mapping in the file at `path`, or raise `InvalidFileError`. A missing file grants nothing."""
    try:
        document = yaml.load(path.read_bytes(), _UniqueKeyLoader)
        return ScopeMapping.model_validate(document or {})
    except FileNotFoundError:
        return ScopeMapping()
    except OSError as error:
        raise InvalidFileError(f"cannot read {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        cause = " ".join(str(error).split())
        raise InvalidFileError(
            f"{path} is not valid YAML: {cause}", hint='quote a key such as "*@example.com".'
        ) from None
    except ValidationError as error:
        raise InvalidFileError(f"{path} is invalid: {format_validation_error(error)}.", hint=_EXAMPLE_HINT) from None
