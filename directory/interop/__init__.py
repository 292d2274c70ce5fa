"""Export of profiles as the agent files of agent CLIs, and import of those files as profiles.

A CLI here is any program that loads agent files, such as Claude Code or Cursor. Messages and some identifiers, such as
`source_tools`, call it a tool. A target is the file format of one CLI. The manifest records the files that were
exported or imported, so that no other file is overwritten. To withhold one of an agent's tools is to disable it,
because the target cannot express its restriction.
"""
