"""The result of comparing a tool call with a policy's tool entry, such as `Bash(git *)`."""

from enum import IntEnum


class Match(IntEnum):
    """How certainly an entry matches a call.

    A call violates a forbidden entry unless the result is NONE, and satisfies a required entry only if it is CERTAIN.
    """

    NONE = 0
    UNDETERMINED = 1
    """The call cannot be parsed, or a command in it is computed at run time."""
    POSSIBLE = 2
    """The entry matches under some interpretation of the call, for example if an argument is run as a command."""
    CERTAIN = 3
