"""File backends, which read one layer's files from a directory, a git commit or memory.

A layer is one root of profiles: the project, the user's personal directory, a source (a copy of a pinned git
repository), a bundle (a Python package) or the built-ins. If several layers have a file with the same id, lookups
return the highest layer's file, which is said to shadow the others.
"""
