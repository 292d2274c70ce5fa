"""The language server's documents, its diagnostics, and the background task that keeps them current."""

import asyncio
import logging
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import from_fs_path, to_fs_path

from directory import __version__
from directory.backends.cached_file import CachedFile
from directory.backends.layers import Layer
from directory.errors import DirectoryError
from directory.integrations.lsp.conversion import PositionConverter
from directory.language.context import FileContext
from directory.language.outline import Outline, read_outline
from directory.language.problems import Problem
from directory.language.session import Session

logger = logging.getLogger("directory")

_POLL_INTERVAL_SECONDS = 1
_TIME_SLICE_SECONDS = 0.002
"""The length of one slice of background work, which is the longest time that such work may delay a message."""
_PAUSE_SECONDS = 0.0005
"""The pause between time slices, in which the thread that reads standard input can acquire the GIL."""


class DirectoryLanguageServer(LanguageServer):
    """The language server. All of its state is used only on the event loop's thread, so it needs no lock."""

    def __init__(self, layers: list[Layer], is_single_project: bool) -> None:
        # Request the full text on each change. With incremental changes, pygls would split lines differently from the
        # editor, and corrupt its copy of the document.
        super().__init__("directory", __version__, types.TextDocumentSyncKind.Full)
        self.session = Session(layers, is_single_project, self._publish_problems)
        self.last_uri = ""
        """The document that was last opened, edited or named in a request."""
        self._uris_by_path: dict[str, str] = {}
        """The client's URI for each open file, by the file's path in the project."""
        self._published_diagnostics: dict[str, types.PublishDiagnosticsParams] = {}
        """The last notification for each path."""
        self._has_work = asyncio.Event()
        self._next_poll_time = 0.0
        self._background_task: asyncio.Task[None] | None = None
        self._last_error_message = ""

    def start_background_task(self) -> None:
        self._background_task = asyncio.create_task(self._run_background_loop())

    def stop_background_task(self) -> None:
        if self._background_task:
            self._background_task.cancel()

    def request_poll(self) -> None:
        """Make the background task check the disk for changes now, instead of at the next poll."""
        self._next_poll_time = 0
        self._has_work.set()

    def update_workspace_directories(self) -> None:
        uris = [folder.uri for folder in self.workspace.folders.values()] or [self.workspace.root_uri or ""]
        self.session.workspace_directories = [Path(path) for path in map(to_fs_path, uris) if path]

    def update_document(self, uri: str) -> None:
        """Apply the current text of the document `uri`, and publish its diagnostics."""
        path = _get_path(uri)
        if path is None:
            return
        self._has_work.set()
        try:
            file = self.session.set_buffer(path, self.workspace.get_text_document(uri).source)
            if file:
                self.last_uri = uri
                self._uris_by_path[file.path] = uri
                self.session.lint_buffer(path)
        except DirectoryError as error:
            self._show_error(error)

    def close_document(self, uri: str) -> None:
        self._uris_by_path = {path: open_uri for path, open_uri in self._uris_by_path.items() if open_uri != uri}
        self._has_work.set()
        try:
            self.session.close_buffer(_get_path(uri) or "")
        except DirectoryError as error:
            self._show_error(error)

    def find_context(self, uri: str, *, index_project: bool = False) -> FileContext | None:
        """Return the outline and the resolved profile of the document `uri`, or None if it is in no project."""
        path = _get_path(uri)
        context = self.session.find_context(path, index_project=index_project) if path else None
        if context:
            self.last_uri = uri
            self._has_work.set()
        return context

    def get_uri(self, path: str) -> str:
        """Return the URI under which the client has opened `path`, or else the `file:` URI of `path`."""
        return self._uris_by_path.get(path) or from_fs_path(path) or path

    def get_version(self, path: str) -> int | None:
        """Return the version of the open document at `path`, or None if it is not open."""
        uri = self._uris_by_path.get(path)
        return self.workspace.get_text_document(uri).version if uri else None

    def create_converter(self, outline: Outline) -> PositionConverter:
        encoding = types.PositionEncodingKind(self.workspace.position_encoding or "utf-16")
        return PositionConverter(outline, encoding.value)

    def _publish_problems(self, path: str, file: CachedFile | None, problems: list[Problem]) -> None:
        diagnostics = []
        if file and problems:
            converter = self.create_converter(read_outline(file))
            diagnostics = [converter.build_diagnostic(problem) for problem in problems]
        notification = types.PublishDiagnosticsParams(self.get_uri(path), diagnostics, self.get_version(path))
        previous_notification = self._published_diagnostics.get(path)
        # The file was opened through a symlink, so its URI changed. Clear the diagnostics of the old URI.
        if (
            previous_notification
            and previous_notification.diagnostics
            and previous_notification.uri != notification.uri
        ):
            self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(previous_notification.uri, []))
        if previous_notification != notification:
            self._published_diagnostics[path] = notification
            self.text_document_publish_diagnostics(notification)

    def _show_error(self, error: DirectoryError) -> None:
        """Show `error`, unless it repeats the previous error, as it would at each poll of an unavailable directory."""
        if error.message != self._last_error_message:
            self._last_error_message = error.message
            self.window_show_message(types.ShowMessageParams(types.MessageType.Error, error.message))

    async def _run_background_loop(self) -> None:
        while True:
            self._has_work.clear()
            try:
                await self._run_in_time_slices(self._iterate_work_units())
            except DirectoryError as error:
                self._show_error(error)
            except Exception:
                logger.exception("Updating the diagnostics failed")
            # On Python 3.11, `asyncio.wait_for` can lose this task's cancellation, and the process would never exit.
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_INTERVAL_SECONDS):
                    await self._has_work.wait()
            # Delay the background work, so that a completion request, which often follows an edit, is served first.
            await asyncio.sleep(_TIME_SLICE_SECONDS)

    def _iterate_work_units(self) -> Iterator[None]:
        """Do all pending work, and poll the disk whenever that is due. Yield after each unit of work."""
        while True:
            if time.monotonic() >= self._next_poll_time:
                self._next_poll_time = time.monotonic() + _POLL_INTERVAL_SECONDS
                for _ in self.session.refresh_projects():
                    self.session.run_step()  # A poll of many files must not delay the diagnostics of an edit.
                    yield
            if not self.session.run_step():
                return
            yield

    async def _run_in_time_slices(self, work_units: Iterator[None]) -> None:
        deadline = time.monotonic() + _TIME_SLICE_SECONDS
        for _ in work_units:
            if time.monotonic() >= deadline:
                await asyncio.sleep(_PAUSE_SECONDS)
                deadline = time.monotonic() + _TIME_SLICE_SECONDS


def _get_path(uri: str) -> str | None:
    """Return the path of `uri`, or None if it is not a file, such as a buffer that shows an old commit."""
    path = to_fs_path(uri)
    return os.path.normpath(path) if path else None
