"""Proposals: changes that are stored on a git branch until someone applies or rejects them.

A principal is the user or program that a token identifies. The forge is the git host that a server follows.
"""
