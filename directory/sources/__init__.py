"""Sources: copies of the profiles in other git repositories, each pinned to a commit.

The manifest, `agent-directory.toml`, lists the direct sources. A direct source may have sources of its own, which are
transitive sources. `agent-directory.lock` records the commit and file hashes of every source. The files are installed
in `.agent-sources/`.
"""
