"""Behaviour on Windows and macOS, as far as it can be simulated on Linux."""

import os
import subprocess
import sys
from types import SimpleNamespace

import click

from directory.cli import main
from directory.filesystem import atomic_write
from directory.store import file_write
from tests.helpers import REPOSITORY_ROOT, make_profile_text, write_file

UNIX_ONLY_MODULES = {"fcntl", "grp", "pty", "pwd", "resource", "termios", "tty", "uvloop"}


def test_all_modules_import_without_unix_modules():
    """Import each module again as if on Windows. Third-party libraries stay loaded."""
    script = f"""
import importlib, pkgutil, sys, directory
modules = pkgutil.walk_packages(directory.__path__, "directory.")
names = [module.name for module in modules if "__main__" not in module.name]
for name in names:
    importlib.import_module(name)
sys.modules.update(dict.fromkeys({UNIX_ONLY_MODULES!r}))
sys.platform = "win32"
for name in names:
    del sys.modules[name]
for name in names:
    importlib.import_module(name)
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=REPOSITORY_ROOT, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stderr


def test_arguments_are_not_expanded_on_windows(root, agents, monkeypatch, capsys):
    write_file(agents / "seller.md", make_profile_text("Say {{what}}", variables="{what: nothing}"))
    monkeypatch.setenv("PRICE", "a secret")
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr(sys, "argv", ["directory", "get", "seller", "--root", str(root), "--var", "what=$PRICE"])
    main(standalone_mode=False)
    assert capsys.readouterr().out == "Say $PRICE\n"


def test_export_replaces_source_that_differs_only_in_case(cli, root):
    """Run this with `--basetemp` on a case-insensitive filesystem, where the two names are one file."""
    write_file(root / ".claude/agents/Reviewer.md", make_profile_text(name="reviewer", description="Reviews"))
    assert cli("import", ".claude/agents").exit_code == 0
    assert cli("export", "claude").exit_code == 0
    assert os.listdir(root / ".claude/agents") == ["reviewer.md"]
    assert cli("export", "claude", "--check").exit_code == 0


def test_write_retries_after_sharing_violation(directory, agents, monkeypatch):
    """Simulate Windows. A text that an editor saves between the retries is not overwritten."""
    path = write_file(agents / "a.md", make_profile_text("Old"))
    file_holders = ["a reader", "an editor"]

    def exchange_or_fail(source, target):
        if not file_holders:
            return atomic_write.exchange_files(source, target)
        if file_holders.pop(0) == "an editor":
            write_file(path, make_profile_text("External"))
        raise PermissionError

    monkeypatch.setattr(atomic_write, "_SHARING_VIOLATION_TIMEOUT_SECONDS", 60)
    monkeypatch.setattr(file_write, "exchange_files", exchange_or_fail)
    directory.patch("a", set={"model": "x"})
    assert path.read_text() == make_profile_text("External", model="x")
