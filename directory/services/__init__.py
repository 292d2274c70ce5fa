"""The implementations of the operations that `directory.api` declares."""
