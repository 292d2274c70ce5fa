"""Releases: content-addressed snapshots of resolved profiles, and the labels that select them.

A label is a name, such as `production`, for a set of released profiles. It is stored as a log of steps, each of which
is one promotion, rollback or removal. For each profile id, a label serves a stable snapshot, and optionally a canary
snapshot to a percentage of the request keys (such as user ids).
"""
