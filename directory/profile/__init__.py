"""Parsing, resolving and editing profiles. No module in this package does I/O.

A profile is a Markdown file that defines one agent. Its chain is the profile and its ancestors through `extends`. A
fragment is a shared prompt file that a profile adds with `include`. Resolving merges them into one system prompt.
"""
