"""The differences between the resolved profiles of two snapshots (read-only views of a project's files)."""
