"""Policies: their schema, their evaluation against traces, and baseline comparison.

A policy is a set of rules that an agent's runs must satisfy. A trace is the list of steps of one run. A finding is one
violation of a rule, and a baseline is a stored report to compare with.
"""
