"""The behaviour and file formats that are specific to each vendor's agent CLI, such as Claude Code or Codex."""
