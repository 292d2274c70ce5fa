"""The transport over standard input and output."""

import asyncio
import os
import sys
import threading
from contextlib import suppress

from pygls.io_ import StdoutWriter, run_async
from pygls.lsp.server import LanguageServer

_READ_SIZE_BYTES = 256 * 1024


def run_on_stdio(server: LanguageServer) -> None:
    """Serve until the client sends `exit` or closes a stream.

    This function replaces `server.start_io`, which makes three round trips to a thread for each message. Each round
    trip waits for a time slice of the server's background linting. Here, all pending messages reach the event loop in a
    single round trip.
    """
    server.protocol.set_writer(StdoutWriter(sys.stdout.buffer))
    with suppress(BrokenPipeError, KeyboardInterrupt, asyncio.IncompleteReadError):
        asyncio.run(_handle_messages(server))


async def _handle_messages(server: LanguageServer) -> None:
    reader = asyncio.StreamReader()
    # Read on a thread, because on Windows the event loop cannot wait on standard input.
    threading.Thread(target=_forward_stdin, args=(asyncio.get_running_loop(), reader), daemon=True).start()
    await run_async(threading.Event(), reader, server.protocol, error_handler=server.report_server_error)


def _forward_stdin(loop: asyncio.AbstractEventLoop, reader: asyncio.StreamReader) -> None:
    # Read the file descriptor directly. A daemon thread that holds the lock of `sys.stdin` would abort the
    # interpreter's shutdown.
    with suppress(RuntimeError):  # `call_soon_threadsafe` raises it if `loop` is closed.
        try:
            while data := os.read(sys.stdin.fileno(), _READ_SIZE_BYTES):
                loop.call_soon_threadsafe(reader.feed_data, data)
        finally:
            loop.call_soon_threadsafe(reader.feed_eof)
