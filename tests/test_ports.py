import socket
import sys
from contextlib import ExitStack

import pytest

from tests.ports import is_listening, reserve_port


@pytest.mark.skipif(sys.platform != "linux", reason="other systems release the port at once")
def test_reserved_port_is_not_assigned_again_and_accepts_a_listener():
    with ExitStack() as stack:
        # Among 600 ports that were released at once, some would be equal.
        ports = [stack.enter_context(reserve_port()) for _ in range(600)]
        assert len(set(ports)) == len(ports)

        assert not is_listening(ports[0])
        with socket.create_server(("127.0.0.1", ports[0])):
            assert is_listening(ports[0])
        assert not is_listening(ports[0])
