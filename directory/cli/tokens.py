"""`directory tokens`, which manages a server's named bearer tokens. A token's scopes are its permissions."""

import click

from directory import config
from directory.authorization import GRANTABLE_SCOPES, GrantableScope
from directory.cli.options import DefaultListGroup, json_option
from directory.cli.output import print_json, print_stderr
from directory.cli.tables import print_table
from directory.errors import InvalidInputError
from directory.server import named_tokens
from directory.text.formatting import quote_for_message


@click.group("tokens", cls=DefaultListGroup)
def tokens_group() -> None:
    """Create, list and revoke the named tokens that this user's servers accept."""


@tokens_group.command("create")
@click.argument("name")
@click.argument("extra_scopes", metavar="", nargs=-1)
@click.option(
    "--scope",
    "scopes",
    metavar="SCOPE...",
    multiple=True,
    required=True,
    help=f"One or more of {', '.join(GRANTABLE_SCOPES)}. Each includes read.",
)
@click.option("--expires", "lifetime_days", metavar="DAYS", type=float, help="Expire after this many days.")
@click.option("--email", metavar="ADDRESS", help="The holder's address, for commits and the audit log.")
@json_option
def create_token(
    name: str,
    extra_scopes: tuple[str, ...],
    scopes: tuple[str, ...],
    lifetime_days: float | None,
    email: str | None,
    as_json: bool,
) -> None:
    """Create the token NAME, and print its secret. Only a hash is stored, so it cannot be printed again."""
    # A click option takes a fixed number of values, so in `--scope read write`, `write` arrives in `extra_scopes`.
    parsed_scopes = _parse_scopes([*scopes, *extra_scopes])
    home_directory = config.get_home_directory()
    secret = named_tokens.create_token(home_directory, name, parsed_scopes, lifetime_days, email)
    if as_json:
        token_row = next(token for token in named_tokens.list_tokens(home_directory).tokens if token.name == name)
        print_json(named_tokens.CreatedToken(**dict(token_row), secret=secret))
        return
    click.echo(secret)
    print_stderr(f"Created the token {quote_for_message(name)}. Its secret is not shown again.")


@tokens_group.command("list")
@json_option
def list_tokens(as_json: bool) -> None:
    """List the tokens, without their secrets."""
    listing = named_tokens.list_tokens(config.get_home_directory())
    if as_json:
        print_json(listing)
        return
    rows = []
    for token in listing.tokens:
        expiry = token.expires_at.strftime("%Y-%m-%d %H:%MZ") if token.expires_at else "never"
        if token.is_expired():
            expiry += " (expired)"
        rows.append([token.name, ",".join(token.scopes), f"{token.created_at:%Y-%m-%d}", expiry, token.email or ""])
    print_table(["NAME", "SCOPES", "CREATED", "EXPIRES", "EMAIL"], rows)


@tokens_group.command("revoke")
@click.argument("name")
@json_option
def revoke_token(name: str, as_json: bool) -> None:
    """Delete the token NAME. Running servers reject it at once, and end its open streams."""
    token = named_tokens.revoke_token(config.get_home_directory(), name)
    if as_json:
        print_json(token)
    else:
        print_stderr(f"Revoked the token {quote_for_message(name)}.")


def _parse_scopes(values: list[str]) -> list[GrantableScope]:
    """Return the scopes in `values`, each of which may list several with commas or spaces."""
    scope_names = " ".join(values).replace(",", " ").split()
    hint = f"choose from {', '.join(GRANTABLE_SCOPES)}."
    if not scope_names:
        raise InvalidInputError("--scope is empty.", hint=hint)
    for scope_name in scope_names:
        if scope_name not in GRANTABLE_SCOPES:
            raise InvalidInputError(f"{quote_for_message(scope_name)} is not a scope.", hint=hint)
    return [scope for scope in GRANTABLE_SCOPES if scope in scope_names]
