"""Eval cases: their files, inheritance, assertions, execution, statistics and reports.

A case is a task with assertions about the response. A sample is one run of a case. A comparison has two sides: the
profile before and after a change. The judge is the model that grades a `rubric` assertion.
"""
