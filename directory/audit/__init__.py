"""The audit log, which records file writes, profile releases, agent runs, token changes and denied requests."""
