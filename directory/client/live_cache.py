"""A cache of results that are valid until the server's next event or heartbeat."""

import logging
import threading
from collections.abc import Callable, Hashable
from copy import deepcopy
from time import monotonic
from typing import TYPE_CHECKING, Any

from directory.client.etag_cache import MAX_CACHE_BYTES
from directory.client.sse import StreamManager, Subscription
from directory.errors import DirectoryError
from directory.models.events import Event
from directory.models.profiles import Profile

if TYPE_CHECKING:
    from directory.releases.render_template import RenderTemplate

logger = logging.getLogger("directory")

_RETRY_DELAY_SECONDS = 5.0


class CachedResult:
    """A result of `get` or `prompt`, or a prompt template. A lookup is a miss while `is_valid` returns False."""

    def __init__(self, result: "str | Profile | RenderTemplate", is_valid: Callable[[], bool] | None = None) -> None:
        self.is_valid = is_valid
        self._result = result
        self._copy_functions: dict[str, Callable[[Any], Any]] = {}
        if isinstance(result, Profile):
            self._copy_functions = _get_copy_functions(result)
            # Store a copy, because the first caller receives `result` itself and may mutate its lists.
            self._result = self._copy_profile(result)

    def get(self) -> "str | Profile | RenderTemplate | None":
        """Return the result, or None if it is invalid.

        A `Profile` is copied, because the caller could mutate its lists and dicts although the model is frozen.
        """
        if self.is_valid and not self.is_valid():
            return None
        if self._copy_functions and isinstance(self._result, Profile):
            return self._copy_profile(self._result)
        return self._result

    def _copy_profile(self, profile: Profile) -> Profile:
        field_values = vars(profile)
        return profile.model_copy(
            update={
                field_name: copy_value(field_values[field_name])
                for field_name, copy_value in self._copy_functions.items()
            }
        )


def _get_copy_functions(profile: Profile) -> dict[str, Callable[[Any], Any]]:
    """Map each mutable field of `profile` to the cheapest function that makes an independent copy of its value."""
    copy_functions: dict[str, Callable[[Any], Any]] = {}
    for name, value in profile:
        if isinstance(value, dict):
            is_nested = any(isinstance(item, list | dict) for item in value.values())
            copy_functions[name] = deepcopy if is_nested else dict.copy
        elif isinstance(value, list):
            # The items of every other list are strings, or frozen models with no mutable field.
            is_nested = name == "policies" and bool(value)
            copy_functions[name] = deepcopy if is_nested else list.copy
    return copy_functions


class CacheGeneration:
    """The results that were cached since the last event or heartbeat, each of which starts a new generation.

    A response that was in flight during an event is stored in the discarded generation, so it is never served from the
    cache. Reads take no lock.
    """

    def __init__(self) -> None:
        self.results: dict[Hashable, CachedResult] = {}
        self._size_bytes = 0

    def put(self, cache_key: Hashable, result: CachedResult, size_bytes: int) -> None:
        """Store `result` under `cache_key`. If `size_bytes` does not fit, discard all other results first."""
        if self._size_bytes + size_bytes > MAX_CACHE_BYTES:
            self.results = {}
            self._size_bytes = 0
        self._size_bytes += size_bytes
        self.results[cache_key] = result


class LiveCache:
    """Invalidates the cached results whenever the event stream delivers data, and passes each event to `on_event`.

    The stream is read on a thread even for `AsyncClient`, because a busy event loop would handle the events too late.
    """

    def __init__(self, stream_manager: StreamManager, on_event: Callable[[Event], None]) -> None:
        self.generation = CacheGeneration()
        self.valid_until = 0.0
        """The `monotonic` time at which the stream is considered dead, unless more data arrives first."""
        self._stream_manager = stream_manager
        self._on_event = on_event
        self._start_lock = threading.Lock()
        """Acquired once and never released, so that only the first call of `start` starts a thread."""

    def start(self) -> None:
        """Start the thread that reads the stream, unless it has been started."""
        if self._start_lock.acquire(blocking=False):
            threading.Thread(target=self._run_event_stream, name="directory-live", daemon=True).start()

    def invalidate(self) -> None:
        """Discard every cached result. Fetching an unchanged result again costs only a 304 response."""
        self.generation = CacheGeneration()

    def _run_event_stream(self) -> None:
        while not self._stream_manager.stopped.is_set():
            try:
                self._consume_events(self._stream_manager.create_subscription(cursor=None, timeout=None))
            except DirectoryError as error:
                logger.debug("The event stream failed, so every read goes to the server: %s", error)
            finally:
                self.valid_until = 0.0
            self._stream_manager.stopped.wait(_RETRY_DELAY_SECONDS)

    def _consume_events(self, subscription: Subscription) -> None:
        for events in self._stream_manager.iterate_batches(subscription):
            # Invalidate on heartbeats too. Behind a load balancer, a result may come from another replica than the one
            # that sends this stream. No event would then report that the result is outdated.
            self.invalidate()
            if events is None:
                self.valid_until = 0.0
                continue
            for event in events:
                self._on_event(event)
            self.valid_until = monotonic() + subscription.idle_timeout
