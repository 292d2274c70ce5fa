"""The rules of `directory check`. Each problem is reported once, in the file that must be fixed.

A rule yields a `Diagnostic`, which the report stores as a `Finding`.
"""
