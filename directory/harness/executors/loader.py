"""Loading of executors, the classes that run tasks for harnesses.

A harness is a named definition of how to run a task, such as `claude`. A drop-in plugin is a `.py` file in the plugin
directory that defines an executor class. A plugin that fails to load affects no other harness.
"""

import logging
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import get_args

from directory.harness.definitions import HARNESS_NAME_PATTERN, HarnessDefinition
from directory.harness.executors.chat import ChatExecutor
from directory.harness.executors.command import CommandExecutor
from directory.harness.executors.echo import EchoExecutor
from directory.harness.plugin import ExecutorPlugin, PluginContext
from directory.harness.registry import Harness
from directory.harness.run_failure import RunFailure
from directory.models.base import SourceInfo
from directory.models.runs import ErrorCode, ExecutorType

logger = logging.getLogger("directory.executors")

BUILTIN_EXECUTORS: dict[str, type[ExecutorPlugin]] = {"echo": EchoExecutor, "chat": ChatExecutor}
PLUGIN_ERRORS = (Exception, SystemExit)
"""The exceptions from a plugin's code that are caught, so that they do not end the process."""


def format_exception(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


@contextmanager
def log_plugin_errors(message: str) -> Iterator[None]:
    """Suppress an exception from a plugin's cleanup code, and log it with `message` as the prefix."""
    try:
        yield
    except PLUGIN_ERRORS as error:
        logger.warning("%s: %s", message, format_exception(error))


class DropInPlugins:
    """The plugin classes in the `.py` files of `directory`, loaded once."""

    def __init__(self, directory: Path) -> None:
        self.classes: dict[str, type[ExecutorPlugin]] = {}
        self.harnesses: dict[str, Harness] = {}
        self.load_errors: list[str] = []
        for path in sorted(directory.glob("[!._]*.py")):
            try:
                self._load_file(path)
            except PLUGIN_ERRORS as error:
                self.load_errors.append(f"{path} did not load: {format_exception(error)}")

    def _load_file(self, path: Path) -> None:
        # Compile the source, because cached bytecode can miss an edit that was made within the same second.
        module = ModuleType(f"directory_executor_{path.stem}")
        module.__file__ = str(path)
        sys.modules[module.__name__] = module
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
        plugin_classes = []
        for module_member in vars(module).values():
            if (
                _is_plugin_class(module_member)
                and module_member.__module__ == module.__name__
                and module_member.plugin_id
            ):
                plugin_classes.append(module_member)
        if not plugin_classes:
            raise LookupError("it has no subclass of ExecutorPlugin with a plugin_id")
        for plugin_class in dict.fromkeys(plugin_classes):
            self._register_class(plugin_class, "plugin_id", path)
            alias = plugin_class.agent_id
            if isinstance(alias, str) and alias not in ("", plugin_class.plugin_id):
                self._register_class(plugin_class, "agent_id", path)

    def _register_class(self, plugin_class: type[ExecutorPlugin], name_attribute: str, path: Path) -> None:
        """Add `plugin_class` as a harness, named by its class attribute `name_attribute`."""
        harness_name = getattr(plugin_class, name_attribute)
        if not HARNESS_NAME_PATTERN.fullmatch(harness_name):
            raise ValueError(f"the {name_attribute} {harness_name!r} must be up to 64 letters, digits, `_`, `.` or `-`")
        if harness_name in self.classes:
            raise ValueError(
                f"{self.harnesses[harness_name].source.path} has the {name_attribute} {harness_name} already"
            )
        self.classes[harness_name] = plugin_class
        definition = HarnessDefinition(description=plugin_class.display_name, executor=harness_name)
        source = SourceInfo(kind="user", path=str(path))
        self.harnesses[harness_name] = Harness(harness_name, definition, source, primary_name=plugin_class.plugin_id)


@dataclass
class _PoolEntry:
    harness: Harness
    executor: ExecutorPlugin
    reference_count: int = 1
    """The number of active `acquire` calls, plus one while the entry is in the pool."""


class ExecutorPool:
    """One executor for each harness, created on first use and unloaded when it is replaced and idle."""

    def __init__(self, plugin_directory: Path, work_dir: Path) -> None:
        self._plugin_directory = plugin_directory
        self._work_dir = work_dir
        self._lock = threading.RLock()
        self._drop_ins: DropInPlugins | None = None
        self._entries: dict[str, _PoolEntry] = {}

    @property
    def drop_ins(self) -> DropInPlugins:
        with self._lock:
            if self._drop_ins is None:
                self._drop_ins = DropInPlugins(self._plugin_directory)
            return self._drop_ins

    @contextmanager
    def acquire(self, harness: Harness) -> Iterator[ExecutorPlugin]:
        """Yield the executor of `harness`, or raise `RunFailure` if it does not load."""
        with self._lock:
            if harness.name in self._entries and self._entries[harness.name].harness != harness:
                self._release_entry(self._entries.pop(harness.name))
            if harness.name not in self._entries:
                self._entries[harness.name] = _PoolEntry(harness, self._create_executor(harness))
            entry = self._entries[harness.name]
            entry.reference_count += 1
        try:
            yield entry.executor
        finally:
            self._release_entry(entry)

    def reset(self) -> None:
        """Discard all executors and drop-in plugins. Runs in flight keep their executors."""
        with self._lock:
            self._drop_ins = None
            while self._entries:
                _, entry = self._entries.popitem()
                self._release_entry(entry)

    def _release_entry(self, entry: _PoolEntry) -> None:
        with self._lock:
            entry.reference_count -= 1
            if entry.reference_count == 0:
                with log_plugin_errors(f"{entry.harness.name} did not unload"):
                    entry.executor.on_unload()

    def _create_executor(self, harness: Harness) -> ExecutorPlugin:
        definition = harness.definition
        context = PluginContext(os.uname().nodename, harness.name, self._work_dir, definition.config)
        if definition.executor is None:
            return CommandExecutor(context, harness)
        try:
            executor = self._resolve_class(definition.executor)(context)
            _validate_executor(executor)
            _initialize_executor(executor)
        except PLUGIN_ERRORS as error:
            message = f"{definition.executor} did not load: {format_exception(error)}"
            raise RunFailure(ErrorCode.NOT_INSTALLED, message) from error
        return executor

    def _resolve_class(self, class_reference: str) -> type[ExecutorPlugin]:
        """Return the class for `class_reference`: a drop-in's name, a built-in executor or `package.module:Class`."""
        if class_reference in self.drop_ins.classes:
            return self.drop_ins.classes[class_reference]
        if class_reference in BUILTIN_EXECUTORS:
            return BUILTIN_EXECUTORS[class_reference]
        module_name, _, class_name = class_reference.partition(":")
        if not class_name:
            raise LookupError("name a class as package.module:Class, a drop-in's plugin_id, chat or echo")
        plugin_class: type[ExecutorPlugin] = getattr(import_module(module_name), class_name)
        if not _is_plugin_class(plugin_class):
            raise TypeError("it is not a subclass of ExecutorPlugin")
        return plugin_class


def _is_plugin_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, ExecutorPlugin)


def _validate_executor(executor: ExecutorPlugin) -> None:
    if executor.executor_type not in get_args(ExecutorType):
        raise ValueError(f"executor_type must be one of {', '.join(get_args(ExecutorType))}")
    if not isinstance(executor.concurrency, int) or executor.concurrency < 1:
        raise ValueError(f"concurrency must be an integer, 1 or more, got {executor.concurrency!r}")
    if not hasattr(executor, "tasks"):
        raise TypeError("its __init__ must call super().__init__(context)")


def _initialize_executor(executor: ExecutorPlugin) -> None:
    """Call `check_capability`, then `on_load`. If both fail, report the failed check as the cause."""
    capability = None
    with suppress(*PLUGIN_ERRORS):  # Ignore the error here, because each run repeats the check and reports it.
        capability = executor.check_capability()
    try:
        executor.on_load()
    except PLUGIN_ERRORS as error:
        if capability is None or capability.available:
            raise
        reason = capability.reason or "it is not available"
        raise RuntimeError(f"{reason} ({format_exception(error)})") from error
