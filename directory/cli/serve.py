"""`directory serve` and `directory token`."""

from __future__ import annotations

import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import click

from directory import config
from directory.cli.options import harnesses_option, pass_local_directory
from directory.cli.output import print_stderr
from directory.errors import UnavailableError

if TYPE_CHECKING:
    from directory.api import Directory

_WEBHOOK_SECRET_FILE = "webhook-secret"
_LOOPBACK_BY_WILDCARD_HOST = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@click.command("serve")
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. Unless it is loopback, reads need a token too.",
)
@click.option(
    "--port",
    default=7410,
    show_default=True,
    type=click.IntRange(0, 65535),
    help="The port to listen on. 0 selects a free one.",
)
@click.option(
    "--allow-host",
    "allowed_hosts",
    metavar="NAME",
    multiple=True,
    help="An additional Host header to accept, as from a proxy.",
)
@click.option(
    "--allow-origin", "allowed_origins", metavar="URL", multiple=True, help="A web origin that may call the API."
)
@click.option("--read-only", is_flag=True, help="Reject every write.")
@click.option("--allow-runs", is_flag=True, help="Let tokens with the run scope run tasks on this machine.")
@click.option("--allow-mcp-writes", is_flag=True, help="Offer writing tools at /mcp to tokens with the write scope.")
@click.option(
    "--webhook",
    "webhook_urls",
    metavar="URL",
    multiple=True,
    help="Post each event to this URL, signed with DIRECTORY_WEBHOOK_SECRET. [default: DIRECTORY_WEBHOOKS]",
)
@click.option("--oidc-issuer", metavar="URL", help="Accept the signed tokens of this OpenID Connect issuer.")
@click.option("--oidc-audience", metavar="ID", help="The client id for which those tokens must be issued.")
@click.option(
    "--oidc-scopes",
    "oidc_scopes_file",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Maps verified emails and groups to scopes. [default: oidc-scopes.yaml in DIRECTORY_HOME]",
)
@click.option("--git-remote", metavar="NAME", help="Follow this remote, and push writes and proposals to it.")
@click.option(
    "--git-interval",
    "git_interval_seconds",
    metavar="SECONDS",
    default=5.0,
    show_default=True,
    type=click.FloatRange(0.1, 86_400),
    help="How often to fetch from that remote.",
)
@click.option("--open", "open_browser", is_flag=True, help="Open the editor in the browser.")
@harnesses_option
@pass_local_directory
def serve_directory(
    directory: Directory,
    host: str,
    port: int,
    read_only: bool,
    webhook_urls: tuple[str, ...],
    open_browser: bool,
    **access_options: Any,
) -> None:
    """Serve the profiles over HTTP, with the editor at /."""
    from directory.server.app import create_app
    from directory.server.config import ServerConfig
    from directory.server.main import DirectoryServer, create_listener, raise_descriptor_limit
    from directory.server.stored_secrets import resolve_write_token

    workspace = directory.workspace
    workspace.read_only = read_only
    server_config = ServerConfig(
        directory,
        host=host,
        token=config.get_write_token(),
        read_token=config.get_read_token(),
        webhook_urls=webhook_urls or config.get_webhook_urls(),
        **access_options,
    )
    token = resolve_write_token(server_config)
    webhook_keys = _load_webhook_keys(workspace.home) if server_config.webhook_urls else []
    app = create_app(replace(server_config, token=token, webhook_keys=webhook_keys))
    for webhook in app.webhooks:
        _print_webhook_origin(webhook.origin, workspace.home)

    if server_config.oidc_issuer and not server_config.oidc_scopes_path.exists():
        print_stderr(f"warning: {server_config.oidc_scopes_path} does not exist, so no OIDC principal has a scope.")

    listener = create_listener(host, port)
    url = _format_server_url(host, listener.getsockname()[1])

    def handle_ready() -> None:
        _print_startup_messages(directory, url, token)
        if open_browser:
            click.launch(url + app.login_codes.create_path(_format_editor_link(url, token)))

    raise_descriptor_limit()
    with listener, suppress(KeyboardInterrupt):
        DirectoryServer(app, handle_ready).run([listener])


@click.command("token")
@click.option(
    "--link",
    "url",
    metavar="[URL]",
    is_flag=False,
    flag_value="http://127.0.0.1:7410",
    help="Print the editor's link for the server at URL, by default this machine's port 7410.",
)
def print_token(url: str | None) -> None:
    """Print the write token of this user's servers."""
    from directory.server.stored_secrets import load_or_create_secret

    token = config.get_write_token() or load_or_create_secret(config.get_home_directory())
    click.echo(_format_editor_link(url.rstrip("/"), token) if url else token)


def _load_webhook_keys(home_directory: Path) -> list[bytes]:
    from directory.server.stored_secrets import load_or_create_secret
    from directory.server.webhooks import generate_secret, parse_signing_keys

    secret = config.get_webhook_secret() or load_or_create_secret(home_directory, _WEBHOOK_SECRET_FILE, generate_secret)
    return parse_signing_keys(secret)


def _print_webhook_origin(origin: str, home_directory: Path) -> None:
    if config.get_webhook_secret():
        print_stderr(f"Webhook: {origin}")
    else:
        print_stderr(f"Webhook: {origin}, signed with the secret in {home_directory / _WEBHOOK_SECRET_FILE}")


def _print_startup_messages(directory: Directory, url: str, token: str | None) -> None:
    workspace = directory.workspace
    print_stderr(f"Serving {workspace.project.agents or workspace.project.root} at {url}")
    if sys.stderr.isatty() or not token:
        print_stderr(f"Editor: {_format_editor_link(url, token)}")
    else:  # Redirected stderr may be written to a log, so do not print the token.
        print_stderr(f"Editor: {url} (for the link with the token, run: directory token --link {url})")
    try:
        directory.check_available()
    except UnavailableError as error:
        print_stderr(f"warning: {error}")


def _format_server_url(host: str, port: int) -> str:
    host = _LOOPBACK_BY_WILDCARD_HOST.get(host, host)
    if ":" in host:
        host = f"[{host}]"
    return f"http://{host}:{port}"


def _format_editor_link(url: str, token: str | None) -> str:
    if not token:
        return url
    return f"{url}/#token={quote(token, safe='')}"
