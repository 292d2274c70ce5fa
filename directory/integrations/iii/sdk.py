"""All uses of the private API of the SDK of iii, a third-party message bus whose server is called the engine.

pyproject.toml sets an upper bound on the SDK's version, and a test detects changes to that API.
"""

import logging
import threading
from typing import Any

from iii import InitOptions
from iii.iii import III, resolve_engine_url
from iii_helpers.observability import ReconnectionConfig

from directory.errors import ConflictError
from directory.integrations.iii.functions import BusError

__all__ = ["EngineConnection", "resolve_engine_url", "suppress_redundant_logs"]

SDK_LOGGER_NAME = "iii.iii"
REDUNDANT_LOG_MESSAGES = ("Connection failed", "registration rejected", "deprecated")


class EngineConnection(III):
    """A connection to the engine at `engine_url` that records a rejected registration.

    The iii SDK's public API is insufficient for two reasons. It only logs that another worker owns a function id. Also,
    `register_worker` blocks for 30 s if the engine is unreachable.
    """

    def __init__(self, engine_url: str, namespace: str | None) -> None:
        self.registration_rejected = threading.Event()
        self._first_rejection: dict[str, Any] = {}
        options = InitOptions(
            worker_name="agent-directory",
            worker_description="Agent profiles, system prompts and skills.",
            namespace=namespace,
            otel={"enabled": False},
            enable_metrics_reporting=False,
            reconnection_config=ReconnectionConfig(initial_delay_ms=100, max_delay_ms=3000),
        )
        super().__init__(engine_url, options)

    def _handle_registration_rejected(self, data: dict[str, Any]) -> None:
        if not self._first_rejection:
            self._first_rejection = data
        self.registration_rejected.set()
        super()._handle_registration_rejected(data)

    def raise_if_rejected(self) -> None:
        """Raise `ConflictError` if the engine has rejected this worker or one of its functions."""
        rejection = self._first_rejection
        if not rejection:
            return
        resource = rejection.get("function_id") or f"the worker name {rejection.get('worker_name')}"
        raise ConflictError(
            f"the engine rejected this worker ({rejection.get('code')}): worker {rejection.get('owner_worker_id')} "
            f"owns {resource} in the namespace {rejection.get('namespace')}.",
            hint="stop that worker, or choose another --namespace.",
            details=rejection,
        )


def suppress_redundant_logs() -> None:
    """Filter out the SDK's traceback for each `BusError`, and its warnings about what the worker reports itself."""
    logging.getLogger(SDK_LOGGER_NAME).addFilter(_should_log_record)


def _should_log_record(record: logging.LogRecord) -> bool:
    error = record.exc_info[1] if record.exc_info else None
    if error:
        return not isinstance(error, BusError) and not isinstance(error.__cause__, BusError)
    message = record.getMessage()
    return not any(redundant_message in message for redundant_message in REDUNDANT_LOG_MESSAGES)
