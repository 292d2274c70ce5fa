"""A worker for the iii engine, a message bus of functions and triggers.

This worker replaces iii's own "directory" worker, which also serves agent profiles, system prompts and skills.
"""
