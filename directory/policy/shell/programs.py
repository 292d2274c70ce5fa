"""What well-known programs do with their arguments.

A wrapper is a program, such as `sudo`, that runs a command given in its arguments. A program that is in no table here
may be a wrapper, so each of its arguments is analyzed as a possible command. The tables prevent false positives for
ordinary commands, and locate the command of a known wrapper exactly.
"""

import re
from typing import NamedTuple


def _split_names(names: str) -> frozenset[str]:
    return frozenset(names.split())


class Wrapper(NamedTuple):
    """A program that runs the command which follows its options and `operand_count` operands."""

    value_options: frozenset[str] = frozenset()
    """The options that take the next word as their value."""
    operand_count: int = 0
    joins_arguments: bool = False
    """Whether the wrapper joins the command's words into one string and passes it to a shell."""


SHELLS = _split_names("sh bash rbash zsh dash ash ksh mksh fish csh tcsh")
TEXT_PROGRAMS = _split_names("echo printf grep egrep fgrep rg ag ack")
"""Programs that print or search for their arguments, which therefore may contain commands that are not run."""
DATA_PROGRAMS = TEXT_PROGRAMS | _split_names(
    """: [ [[ test true false cd pushd popd pwd export unset local declare typeset readonly set shift read return exit
    for case select wait sleep kill pkill pgrep ps lsof type which whereis whatis man info help tldr apropos history ls
    tree cat tac nl head tail less more wc sort uniq cut tr paste join comm column fold rev tee diff cmp patch jq yq
    file stat du df touch mkdir rmdir rm cp mv ln chmod chown chgrp basename dirname realpath readlink mktemp date seq
    expr yes id uname printenv base64 xxd od strings md5sum sha1sum sha256sum tar zip unzip gzip gunzip curl wget
    pytest ruff mypy black eslint prettier tsc jest vitest shellcheck gcc g++ clang rustc javac logger notify-send"""
)
"""Programs that run none of their operands."""

INTERPRETER = re.compile(r"(?:python|pypy|node|deno|bun|perl|ruby|php|lua|[gm]?awk|rscript|osascript)[\d.]*")

_CONTAINER_OPTIONS = _split_names(
    """-e --env --env-file -u --user -w --workdir -v --volume -p --publish --name --network --mount -l --label -h
    --hostname -m --memory --platform"""
)
_PACKAGE_RUNNER = Wrapper(_split_names("-p --package -w --workspace --from --with --spec --python"))
_ENVIRONMENT_RUNNER = Wrapper(
    _split_names("-p --python --with --group --extra --project --directory --package --env-file -n --name -e --prefix")
)
WRAPPERS = {
    "sudo": Wrapper(_split_names("-u -g -h -p -C -D -R -r -t -T -U --user --group --host --prompt --chdir")),
    "doas": Wrapper(_split_names("-u -C")),
    "env": Wrapper(_split_names("-u -C -a --unset --chdir --argv0")),
    "timeout": Wrapper(_split_names("-s -k --signal --kill-after"), 1),
    "nice": Wrapper(_split_names("-n --adjustment")),
    "ionice": Wrapper(_split_names("-c -n --class --classdata")),
    "stdbuf": Wrapper(_split_names("-i -o -e")),
    "time": Wrapper(_split_names("-f -o --format --output")),
    "exec": Wrapper(_split_names("-a")),
    "xargs": Wrapper(_split_names("-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-procs")),
    "chroot": Wrapper(operand_count=1),
    "flock": Wrapper(_split_names("-w -E --timeout"), 1),
    "npx": _PACKAGE_RUNNER,
    "bunx": _PACKAGE_RUNNER,
    "uvx": _PACKAGE_RUNNER,
    "eval": Wrapper(joins_arguments=True),
    "watch": Wrapper(_split_names("-n --interval"), joins_arguments=True),
    "ssh": Wrapper(_split_names("-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -P -p -Q -R -S -W -w"), 1, True),
    **dict.fromkeys(("command", "builtin", "nohup", "setsid", "busybox", "coproc"), Wrapper()),
}

_CONTAINER_SUBCOMMANDS = dict.fromkeys(("exec", "run", "create"), Wrapper(_CONTAINER_OPTIONS, 1))
_POD_SUBCOMMANDS = dict.fromkeys(("exec", "run", "debug"), Wrapper(_split_names("-n --namespace -c --container"), 1))
_NODE_SUBCOMMANDS = dict.fromkeys(("exec", "x", "dlx"), _PACKAGE_RUNNER)
SUBCOMMAND_WRAPPERS: dict[str, dict[str, Wrapper]] = {
    "git": {"foreach": Wrapper(joins_arguments=True), "run": Wrapper()},
    "npm": {**_NODE_SUBCOMMANDS, "explore": Wrapper(operand_count=1)},
    "bundle": {"exec": Wrapper()},
    "gh": {"ssh": Wrapper(_split_names("-c --codespace"), joins_arguments=True)},
    **dict.fromkeys(("docker", "podman", "nerdctl", "docker-compose"), _CONTAINER_SUBCOMMANDS),
    **dict.fromkeys(("kubectl", "oc"), _POD_SUBCOMMANDS),
    **{name: {"run": _ENVIRONMENT_RUNNER} for name in ("uv", "poetry", "pipenv", "pipx", "pdm", "conda", "mamba")},
    **{name: {} for name in _split_names("pip pip3 apt apt-get apt-cache dpkg apk dnf yum systemctl journalctl")},
}
"""Programs that run a command only under the listed subcommands."""

DATA_SUBCOMMANDS = _split_names("install uninstall add remove info show list search")
"""Package manager subcommands whose operands are package names, and never a command."""
PACKAGE_MANAGERS = _split_names("brew cargo gem go pnpm yarn bun snap choco winget")

GIT_VALUE_OPTIONS = _split_names("-C -c --git-dir --work-tree --namespace --config-env --attr-source")
GLOBAL_VALUE_OPTIONS = {
    "git": GIT_VALUE_OPTIONS,
    "kubectl": _split_names("-n --namespace --context --cluster --kubeconfig --user --as -s --server"),
    "helm": _split_names("-n --namespace --kube-context --kubeconfig"),
    "docker": _split_names("-c --context -H --host --config"),
    "npm": _split_names("-w --workspace --prefix --registry"),
}
"""For each program, the options before its subcommand that always take a value."""
GIT_FLAGS = _split_names("-p -P --paginate --no-pager --bare --no-optional-locks --literal-pathspecs --no-advice")
"""The options before a git subcommand that take no value."""
GIT_SCRIPT_SUBCOMMANDS = _split_names("rebase filter-branch difftool")
"""Subcommands that take scripts as the values of options."""

FIND_ACTIONS = _split_names("-exec -execdir -ok -okdir")
OPTION_SYNONYMS = {"--force": "-f", "--recursive": "-r", "-R": "-r"}


def get_program_name(word: str) -> str:
    """Return `word` without its directory, extension and version. Case is folded, as on macOS and Windows."""
    name = word.replace("\\", "/").rpartition("/")[2].lower().lstrip("=")
    return name.partition("@")[0].removesuffix(".exe").removesuffix(".cmd")
