"""Assigning request keys, such as user ids, to a canary (a new release that only a percentage of the keys gets).

Servers and clients of all versions must assign a key in the same way, so the algorithm must not change.
"""

from hashlib import sha256


def is_canary_key(canary_key: bytes, percent: int) -> bool:
    """Return True if `canary_key` is among the `percent` percent of keys that get a canary. An empty key never is.

    Each key is hashed, with no other input, to a bucket from 0 to 99. So a key keeps the canary when `percent`
    increases, and it gets the canary of either all or none of the profiles that were promoted together.
    """
    return bool(canary_key) and int.from_bytes(sha256(canary_key).digest()[:8], "big") % 100 < percent
