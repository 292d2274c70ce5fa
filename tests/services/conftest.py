from contextlib import ExitStack

import pytest

from directory import Client, Directory
from tests.clients import SyncAdapter
from tests.helpers import TOKEN, start_server


@pytest.fixture(params=[Directory, Client, SyncAdapter], ids=["Directory", "Client", "AsyncClient"])
def profiles(request, root):
    """Yield each implementation of the operations on `root`: a `Directory`, and both clients of its server."""
    with ExitStack() as stack:
        directory = stack.enter_context(Directory(root))
        if request.param is Directory:
            yield directory
        else:
            server = stack.enter_context(start_server(directory))
            yield stack.enter_context(request.param(server.url, token=TOKEN))
