"""Reserve loopback ports, so that a parallel test cannot take a port before its server starts or after it stops."""

import socket
import sys
from contextlib import ExitStack, contextmanager, suppress

current_test_reservations = ExitStack()
"""The reservations of `reserve_port_for_test`. A fixture closes them after each test."""


@contextmanager
def reserve_port():
    """Yield a port that the kernel assigns to no other socket. Connections are refused until a server listens on it.

    The server must set `SO_REUSEADDR`, as uvicorn, nginx and Go programs do.
    """
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        port = reservation.getsockname()[1]
        if sys.platform != "linux":  # Only Linux lets a listener share its address with a bound socket.
            reservation.close()
        yield port


def reserve_port_for_test():
    """Return a port that stays reserved until the current test ends."""
    return current_test_reservations.enter_context(reserve_port())


def is_listening(port):
    with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False
