"""`Client` and `AsyncClient`, with their transports and caches. This package imports no server code."""
