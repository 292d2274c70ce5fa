"""Runs this program as a worker of iii, a third-party message bus whose server is called the engine.

The worker connects to the engine, registers its functions and triggers, and reconnects when the connection drops.
"""

import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

from iii import InvocationError, RegistrationRejectedError

from directory.errors import InvalidInputError, UnavailableError
from directory.integrations.event_listener import listen_for_events
from directory.integrations.facade import DirectoryOrClient
from directory.integrations.iii.functions import BUS_FUNCTIONS, BusFunction
from directory.integrations.iii.sdk import EngineConnection, resolve_engine_url, suppress_redundant_logs
from directory.integrations.iii.triggers import ChangeTrigger
from directory.models.events import AGENTS_CHANGED, PROMPTS_CHANGED, RELEASES_CHANGED, SKILLS_CHANGED, Event

_TRIGGER_DESCRIPTIONS = {
    AGENTS_CHANGED: "An agent profile has changed.",
    PROMPTS_CHANGED: "A system prompt has changed.",
    SKILLS_CHANGED: "A skill has changed.",
    RELEASES_CHANGED: "A release label has moved.",
}


def run_worker(
    directory: DirectoryOrClient,
    engine_url: str | None,
    *,
    namespace: str | None,
    read_only: bool,
    wait: float,
    print_status: Callable[[str], None],
) -> None:
    """Serve `directory` on the engine until interrupted, or until another worker owns the function ids.

    `wait` is the timeout of the first connection, in seconds. `read_only` omits the functions that write.
    """
    engine_url = resolve_engine_url(engine_url)
    redacted_url = _validate_and_redact_url(engine_url)
    functions = BUS_FUNCTIONS
    if read_only:
        functions = [function for function in BUS_FUNCTIONS if function.operation.access != "write"]
    suppress_redundant_logs()
    connection = EngineConnection(engine_url, namespace)
    triggers = [ChangeTrigger(connection, id, description) for id, description in _TRIGGER_DESCRIPTIONS.items()]

    def fire_triggers(event: Event) -> None:
        for trigger in triggers:
            trigger.fire(event)

    try:
        _wait_for_connection(connection, redacted_url, wait)
        with listen_for_events(directory, fire_triggers):
            for function in functions:
                _register_function(connection, function, directory)
            for trigger in triggers:
                trigger.register_observable_function()
            _confirm_registration(connection)
            # Register the trigger types only after `_confirm_registration`. The engine assigns a trigger type to the
            # last worker that registered it. A worker that is about to be rejected would otherwise take the subscribers
            # from the running worker.
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                for trigger in triggers:
                    connection.register_trigger_type({"id": trigger.id, "description": trigger.description}, trigger)
            connection.add_connection_state_listener(_make_state_listener(triggers, redacted_url, print_status))
            print_status(
                f"Serving {len(functions)} functions and {len(triggers)} triggers on the engine at {redacted_url}"
            )
            connection.registration_rejected.wait()
            connection.raise_if_rejected()
    finally:
        connection.shutdown()


def _validate_and_redact_url(engine_url: str) -> str:
    """Return only the scheme, host and port of `engine_url`, since the rest may contain a secret."""
    with suppress(ValueError):
        url = urlsplit(engine_url)
        if url.scheme in ("ws", "wss") and url.hostname and url.port != 0:
            return f"{url.scheme}://{url.netloc.rpartition('@')[2]}"
    raise InvalidInputError("the engine's URL is not a ws:// or wss:// URL.", hint="pass one with --engine.")


def _wait_for_connection(connection: EngineConnection, redacted_url: str, timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while connection.worker_id is None and not connection.registration_rejected.wait(0.01):
        if time.monotonic() > deadline:
            raise UnavailableError(
                f"no iii engine responded at {redacted_url} within {timeout:g} s.",
                hint="start the engine, pass its URL with --engine, or increase --wait.",
            )
    connection.raise_if_rejected()


def _register_function(connection: EngineConnection, function: BusFunction, directory: DirectoryOrClient) -> None:
    connection.register_function(
        function.id,
        partial(function.call, directory),
        description=function.operation.description,
        request_format=function.request_schema,
        response_format=function.response_schema,
    )


def _confirm_registration(connection: EngineConnection) -> None:
    """Raise if a registration was rejected.

    The engine does not acknowledge a registration, but it handles messages in order. This function therefore calls one
    of the worker's own functions. Any rejection arrives before the response to that call.
    """
    with suppress(InvocationError, RegistrationRejectedError):
        request = {"function_id": "directory::skills::get", "payload": {}, "dispatch": "remote", "timeout_ms": 5000}
        connection.trigger(request)
    connection.raise_if_rejected()


def _make_state_listener(
    triggers: list[ChangeTrigger], redacted_url: str, print_status: Callable[[str], None]
) -> Callable[[str], None]:
    """Return a listener that reports each disconnection and reconnection to `triggers` and `print_status`."""
    was_connected = True

    def handle_state_change(state: str) -> None:
        nonlocal was_connected
        is_connected = state == "connected"
        if is_connected and not was_connected:
            for trigger in triggers:
                trigger.handle_reconnect()
            print_status(f"Reconnected to the engine at {redacted_url}.")
        elif was_connected and not is_connected:
            for trigger in triggers:
                trigger.handle_disconnect()
            print_status(f"Disconnected from the engine at {redacted_url}.")
        was_connected = is_connected

    return handle_state_change
