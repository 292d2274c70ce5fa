"""Options that several commands share, and the `Directory` or `Client` that they select."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, cast

import click

from directory import config
from directory.errors import DirectoryError

if TYPE_CHECKING:
    from directory.api import Directory

CommandCallback = Callable[..., Any]
OptionDecorator = Callable[[CommandCallback], CommandCallback]

_LOCAL_FLAGS_BY_PARAMETER = {
    "root": "--root",
    "agents": "--agents",
    "bundles": "--no-bundles",
    "harnesses": "--harnesses",
    "allow_links": "--allow-link",
}
"""The parameters of `Directory`, and the flags that set them."""


class DefaultListGroup(click.Group):
    """A group that runs its `list` command when no subcommand is given."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        has_subcommand = bool(args) and not args[0].startswith("-")
        is_help_request = bool(args) and args[0] in ctx.help_option_names
        if not (has_subcommand or is_help_request or ctx.resilient_parsing):
            args = ["list", *args]
        return super().parse_args(ctx, args)


def parse_key_value_pairs(ctx: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    """Convert the values of a repeated `K=V` option to a dict."""
    values = {}
    for pair in pairs:
        if "=" not in pair[1:]:
            raise click.BadParameter("write it as NAME=VALUE")
        name, _, value = pair.partition("=")
        values[name] = value
    return values


def complete_id(ctx: click.Context, parameter: click.Parameter, prefix: str) -> list[str]:
    """Return the profile ids or, under `prompts`, the system prompt names that start with `prefix`."""
    try:
        with open_directory(dict(ctx.params)) as directory:
            if ctx.parent and ctx.parent.info_name == "prompts":
                ids = [row.name for row in directory.list_system_prompts().prompts]
            else:
                ids = [row.id for row in directory.list().agents]
    except DirectoryError:
        return []
    return [id for id in ids if id.startswith(prefix)]


def _reject_empty_value(ctx: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    # Reject an empty value, such as from `--url "$UNSET"`, because the default could serve a different profile.
    if value == "":
        raise click.BadParameter("it is empty")
    return value


def _reject_empty_values(ctx: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    for value in values:
        _reject_empty_value(ctx, parameter, value)
    return values


def _reject_url(ctx: click.Context, parameter: click.Parameter, url: str | None) -> None:
    if url is not None and not ctx.resilient_parsing:
        raise click.UsageError(
            f"{ctx.info_name} works on files, not on a server. Run it where the files are, without --url."
        )


json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
harnesses_option = click.option(
    "--harnesses", metavar="FILE", help="Your harness definitions. [default: harnesses.yaml in DIRECTORY_HOME]"
)
mode_option = click.option("--mode", type=click.Choice(["ask", "agent"]), help="Prepend that mode's system prompt.")
variable_option = click.option(
    "--var", "variables", metavar="K=V", multiple=True, callback=parse_key_value_pairs, help="Override a variable."
)
deleted_option = click.option("--deleted", is_flag=True, help="List deleted ids that history can restore.")
ref_option = click.option("--ref", metavar="REF", help="Read at this label, or git tag, branch or commit.")

_url_option = click.option(
    "--url",
    metavar="URL",
    callback=_reject_empty_value,
    help="Use this server instead of local files. Its token is DIRECTORY_TOKEN. [default: DIRECTORY_URL]",
)
_rejected_url_option = click.option("--url", hidden=True, expose_value=False, callback=_reject_url)

_DIRECTORY_PATH = click.Path(file_okay=False, readable=False)
_LOCAL_DIRECTORY_OPTIONS = (
    click.option(
        "--root",
        metavar="DIR",
        type=_DIRECTORY_PATH,
        callback=_reject_empty_value,
        help="The project's root directory. [default: DIRECTORY_ROOT, or the nearest with agents/]",
    ),
    click.option(
        "--agents",
        metavar="DIR",
        type=_DIRECTORY_PATH,
        callback=_reject_empty_value,
        help="The directory that contains the profiles.",
    ),
    click.option("--no-bundles", "bundles", flag_value=False, default=True, help="Ignore the installed bundles."),
    click.option(
        "--allow-link",
        "allow_links",
        metavar="DIR",
        type=_DIRECTORY_PATH,
        callback=_reject_empty_values,
        multiple=True,
        help="Follow the project's symlinks into this directory too. Adds to DIRECTORY_ALLOW_LINKS.",
    ),
)


def add_paging_options(default_limit: int | None = None, max_limit: int | None = None) -> OptionDecorator:
    """Return a decorator that adds `--limit` and `--after`, for a paginated listing."""
    limit_option = click.option(
        "--limit",
        metavar="N",
        type=click.IntRange(1, max_limit),
        default=default_limit,
        show_default=True,
        help="List at most this many.",
    )
    after_option = click.option("--after", metavar="KEY", help="Continue a truncated list after this key, its `next`.")
    return lambda callback: add_options(callback, limit_option, after_option)


def open_directory(options: dict[str, Any]) -> Directory:
    """Return the `Directory` that `options` select, or a `Client` with the same methods.

    The keys that this function reads are removed from `options`. `DIRECTORY_URL` is ignored if an option names local
    files, or if the command has no `url` parameter.
    """
    local_options = {}
    local_flags = []
    for parameter_name, flag in _LOCAL_FLAGS_BY_PARAMETER.items():
        if parameter_name in options:
            local_options[parameter_name] = options.pop(parameter_name)
            if local_options[parameter_name] not in (None, True, ()):
                local_flags.append(flag)

    accepts_url = "url" in options
    url = options.pop("url", None)
    if url and local_flags:
        raise click.UsageError(f"{local_flags[0]} selects local files, so it cannot be combined with --url.")
    if accepts_url and url is None and not local_flags:
        url = config.get_server_url()

    if url:
        from directory.client.sync_client import Client

        return cast("Directory", Client(url))

    from directory.api import Directory

    return Directory(**local_options)


def use_on_disk_index(directory: Directory) -> None:
    """Make `directory` read the on-disk index instead of parsing every file. Do nothing for a `Client`.

    Call this function before any operation on `directory`. Call it only in a command that lists, creates, updates,
    checks or diffs, because `IndexedStore` supports no other operation that needs every file.
    """
    if hasattr(directory, "workspace"):
        directory.workspace.use_index()


def add_options(callback: CommandCallback, *options: OptionDecorator) -> CommandCallback:
    """Apply `options` to `callback`, so that `--help` lists them in this order."""
    for option in reversed(options):
        callback = option(callback)
    return callback


def add_directory_options(callback: CommandCallback) -> CommandCallback:
    """Add the options that `open_directory` reads, for a command that calls `open_directory` itself."""
    return add_options(callback, *_LOCAL_DIRECTORY_OPTIONS, _url_option)


def pass_directory(callback: CommandCallback) -> CommandCallback:
    """Add the options that select a directory, and pass that directory as the first argument of `callback`.

    With `--url` the argument is a `Client`, so `callback` may call only `watch` and the methods that are decorated with
    `@operation`.
    """
    return add_directory_options(_inject_directory(callback))


def pass_local_directory(callback: CommandCallback) -> CommandCallback:
    """Decorate `callback` like `pass_directory`, but reject `--url`, for a command that needs local files."""
    return add_options(_inject_directory(callback), *_LOCAL_DIRECTORY_OPTIONS, _rejected_url_option)


def _inject_directory(callback: CommandCallback) -> CommandCallback:
    @wraps(callback)
    def call_with_directory(**options: Any) -> Any:
        with open_directory(options) as directory:
            return callback(directory, **options)

    return call_with_directory
