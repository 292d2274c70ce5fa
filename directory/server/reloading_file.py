"""A server's configuration file of tokens or permissions, which is reloaded when it changes."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from directory.errors import DirectoryError, UnavailableError
from directory.filesystem.stat_signature import (
    ABSENT_SIGNATURE,
    UNKNOWN_SIGNATURE,
    get_stable_stat_signature,
    read_stat_signature,
)

logger = logging.getLogger("directory")

T = TypeVar("T")


class ReloadingFile(Generic[T]):
    """The result of `load(path)`, which is called again whenever `stat` shows a change."""

    def __init__(self, path: Path, load: Callable[[Path], T]) -> None:
        self._path = path
        self._path_text = str(path)
        self._load_file = load
        self._stat_signature = UNKNOWN_SIGNATURE
        self._last_error_message = ""

    def get_value(self) -> T:
        """Return the current value, or raise `UnavailableError` if the file is invalid.

        The last valid value is not used instead, because it might grant permissions that have since been removed.
        """
        if read_stat_signature(self._path_text) != self._stat_signature:
            self._reload()
        return self._value

    def _reload(self) -> None:
        self._stat_signature = UNKNOWN_SIGNATURE
        try:
            stat_signature = get_stable_stat_signature(os.stat(self._path))
        except OSError:
            stat_signature = ABSENT_SIGNATURE
        try:
            self._value = self._load_file(self._path)
        except DirectoryError as error:
            if error.detail != self._last_error_message:
                logger.error("%s", error.detail)
            self._last_error_message = error.detail
            raise UnavailableError(
                f"the server cannot load {self._path.name}.", hint="the server's log has the cause."
            ) from None
        self._last_error_message = ""
        self._stat_signature = stat_signature
