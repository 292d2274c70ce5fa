"""The trace v1 format, and the readers that convert each provider's transcript to it.

A transcript is the log of a run in a vendor's format. A trace is its vendor-neutral form: a list of steps, each a tool
call or a model response.
"""
