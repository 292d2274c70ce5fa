"""Serves a `Directory` or a `Client` over other protocols. Each integration requires an optional dependency."""
