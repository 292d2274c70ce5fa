"""The `Store` for requests with an OIDC token, or with a token from `directory tokens create`.

A layer is one root directory of profiles. This store omits the user layer, which contains the personal profiles of the
person who runs the server.
"""

from directory.store.store import Store
from directory.store.write_mirror import WriteMirror


class SharedStore(Store):
    """The layers of `full_store` without the user layer, with separate caches and events.

    Both stores publish each write in the same critical section, so the two stores share one lock.
    """

    def __init__(self, full_store: Store) -> None:
        super().__init__([layer for layer in full_store.layers if layer.kind != "user"])
        self._state.lock = full_store._state.lock
        writer = self._get_writer()
        full_writer = full_store._get_writer()
        writer.locks = full_writer.locks
        writer.mirrors.append(WriteMirror(full_store._state, full_store._publisher))
        full_writer.mirrors.append(WriteMirror(self._state, self._publisher))
