"""A background subscription to changes, for the lifetime of an integration."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from directory.errors import DirectoryError, UnavailableError
from directory.integrations.facade import DirectoryOrClient
from directory.models.events import Event

logger = logging.getLogger("directory")

_RETRY_DELAY_SECONDS = 0.5
_UNKNOWN_CURSOR = "missed"
"""A cursor that is never in the event log, so that `watch` starts with a `reset` event."""


@contextmanager
def listen_for_events(directory: DirectoryOrClient, on_event: Callable[[Event], object]) -> Iterator[None]:
    """Call `on_event`, on a thread, for each change in `directory`.

    After the files or the remote server of `directory` have been unavailable, `on_event` receives a `reset` event. That
    event means that changes may have been missed.
    """
    stop_event = threading.Event()

    def forward_events(events: Iterator[Event] | None) -> None:
        while not stop_event.is_set():
            # Do not report the error here: the integration's other calls to `directory` fail with the same error.
            with suppress(DirectoryError):
                if events is None:
                    events = directory.watch(_UNKNOWN_CURSOR)
                for event in events:
                    if stop_event.is_set():
                        return
                    on_event(event)
            events = None
            stop_event.wait(_RETRY_DELAY_SECONDS)

    try:
        initial_events = directory.watch()
    except UnavailableError as error:
        logger.warning("warning: %s", error)
        initial_events = None
    # The thread is not joined. Closing `directory` ends the `watch` iterator, and then the thread ends.
    threading.Thread(target=forward_events, args=(initial_events,), name="directory-events", daemon=True).start()
    try:
        yield
    finally:
        stop_event.set()
