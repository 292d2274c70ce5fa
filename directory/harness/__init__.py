"""Harnesses, which run a task with a profile. This module exports the public API for executor plugins.

A harness is a named definition of how to run a task, such as `claude` or `chat`. Its executor is the class that runs
the task: it starts an agent CLI, calls an endpoint, or is a plugin. A run is one task and its record.
"""

from directory.harness.plugin import (
    CapabilityResult,
    ExecutorPlugin,
    ExecutorStatus,
    PluginContext,
    ResultPayload,
    SubmitResult,
    TaskInput,
)
from directory.models.runs import ErrorCode

__all__ = [
    "CapabilityResult",
    "ErrorCode",
    "ExecutorPlugin",
    "ExecutorStatus",
    "PluginContext",
    "ResultPayload",
    "SubmitResult",
    "TaskInput",
]
