"""Change events on iii, a third-party message bus whose server is called the engine.

This worker registers each kind of event twice: as a trigger type, and as a function. A trigger type has subscribers,
which this worker calls directly. A function has observers. When this worker calls the function, the engine forwards the
call to each observer.
"""

import asyncio
import logging
import threading
from typing import Any

from iii import TriggerAction
from iii.triggers import TriggerConfig, TriggerHandler

from directory.integrations.iii.sdk import EngineConnection
from directory.models.events import Event

logger = logging.getLogger("directory")

_RESET_PAYLOAD = {"op": "external", "name": "", "reset": True}


class ChangeTrigger(TriggerHandler[Any]):
    """One trigger type and its subscribers.

    The iii SDK calls `register_trigger` and `unregister_trigger` on its event loop. `fire` must run on another thread.
    """

    def __init__(self, connection: EngineConnection, id: str, description: str) -> None:
        self.id = id
        self.description = description
        self._connection = connection
        self._subscribers: dict[str, TriggerConfig[Any]] = {}
        self._missed_event_by_subscriber: dict[str, bool] = {}
        """The subscribers from before a disconnection, and whether each has missed an event since."""
        self._loop: asyncio.AbstractEventLoop | None = None
        self._is_connected = True
        self._observers_missed_event = False

    def register_observable_function(self) -> None:
        """Register the function that observers attach to. That function returns its argument, the event."""

        async def return_event(event: dict[str, Any]) -> dict[str, Any]:
            return event

        self._connection.register_function(self.id, return_event, description=self.description)

    async def register_trigger(self, config: TriggerConfig[Any]) -> None:
        self._loop = asyncio.get_running_loop()
        self._subscribers[config.id] = config
        if self._missed_event_by_subscriber.pop(config.id, False):
            await self._notify_subscriber(config, _RESET_PAYLOAD)

    async def unregister_trigger(self, config: TriggerConfig[Any]) -> None:
        self._subscribers.pop(config.id, None)

    def handle_disconnect(self) -> None:
        """Drop all subscribers, since some may unregister while disconnected. The engine re-registers the rest."""
        self._missed_event_by_subscriber |= dict.fromkeys(self._subscribers, False)
        self._subscribers = {}
        self._is_connected = False

    def handle_reconnect(self) -> None:
        """Send `reset` to the observers if an event was fired while the connection was down."""
        self._is_connected = True
        if self._observers_missed_event:
            self._observers_missed_event = False
            # Use a thread, because the iii SDK may call this method on its event loop, and `_notify_observers` would
            # block that loop.
            threading.Thread(target=self._notify_observers, args=[_RESET_PAYLOAD], daemon=True).start()

    def fire(self, event: Event) -> None:
        """Send `event` to the observers and the subscribers, if it is of this type or a `reset`."""
        if event.event == "reset":
            payload = _RESET_PAYLOAD
        elif event.event == self.id:
            payload = event.model_dump(exclude={"event", "cursor"})
        else:
            return
        self._notify_observers(payload)
        if self._loop:
            # Wait for the result, to preserve the order of events.
            asyncio.run_coroutine_threadsafe(self._notify_subscribers(payload), self._loop).result()

    def _notify_observers(self, payload: dict[str, Any]) -> None:
        if not self._is_connected:
            self._observers_missed_event = True
            return
        try:
            self._connection.trigger({"function_id": self.id, "payload": payload, "action": TriggerAction.Void()})
        except Exception as error:  # Only log the error, so that `fire` still notifies the subscribers.
            logger.warning("warning: cannot notify the observers of %s: %s", self.id, error)

    async def _notify_subscribers(self, payload: dict[str, Any]) -> None:
        self._missed_event_by_subscriber = dict.fromkeys(self._missed_event_by_subscriber, True)
        for config in list(self._subscribers.values()):
            await self._notify_subscriber(config, payload)

    async def _notify_subscriber(self, config: TriggerConfig[Any], payload: dict[str, Any]) -> None:
        request = {
            "function_id": config.function_id,
            "namespace": config.namespace,
            "metadata": config.metadata,
            "payload": payload,
            "action": TriggerAction.Void(),
        }
        try:
            await self._connection.trigger_async(request)
        except Exception as error:  # Only log the error, so that the other subscribers are still notified.
            logger.warning("warning: cannot notify %s of a change: %s", config.function_id, error)
