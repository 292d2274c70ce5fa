"""The type of the object that an integration serves."""

from typing import TYPE_CHECKING, Union

from directory.api import Directory

if TYPE_CHECKING:
    from directory.client.sync_client import Client

DirectoryOrClient = Union[Directory, "Client"]
"""A local `Directory` or a `Client` of a remote one. Both have the same operations, and `watch`."""
