"""`directory --help`."""

from directory.cli.command_table import COMMAND_PATHS


def test_help_lists_each_command_on_one_line_under_a_group(cli):
    lines = cli("--help").stdout.partition("Everyday:\n")[2].splitlines()
    names = [line.split()[0] for line in lines if line.startswith("  ")]
    assert names == list(COMMAND_PATHS)
    assert names[:3] == ["init", "serve", "list"]
