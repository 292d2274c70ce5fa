"""Seeded random scripts, run by the real bash with a stub `git` that records its arguments."""

import random
import shlex
import shutil
import subprocess

import pytest

from directory.policy.shell.matching import match_script

BASH = shutil.which("bash")
PUSHES = ["git push", "git -C . push a", "'git' pu\\sh", "gi\\\nt 2>&1 push", "A=1 git push >/dev/null"]
DECOYS = [
    "git status",
    "echo git push",
    "git commit -m 'a; git push'",
    "echo \"it's\" '<<E' \\#",
    "echo `echo a` `echo b`",
]
TEMPLATES = [
    *("{a}\n{b}", "{{ {a}\n}} && {{ {b}\n}}", "( {a}\n)", "true | true | true\n{a}", "# it's (\n{a}"),
    *('echo "$( {a}\n)"', "x=$( {a}\n)", "echo ${{x:-$( {a}\n)}}", "cat <( {a}\n)", "[[ -n $( {a}\n) ]]\n{b}"),
    *("if true; then {a}\nfi", "for i in 1; do {a}\ndone >/dev/null", "case a in a) {a}\n;; esac"),
    *("f{n}() {{ {a}\n}}; f{n}", "bash -c {quoted}", "eval {quoted}", "env bash -c {quoted}", "bash <<< {quoted}"),
    *("bash <<'E{n}'\n{a}\nE{n}", "cat <<'E{n}' 2>&1 | bash\n{a}\nE{n}", "cat <<E{n}\n  it's $( {a}\n)\nE{n}"),
    *(": <<'E{n}'\ngit push '\nE{n}\n{a}", "echo 'git push' # ; git push\n{a}"),
]


def generate_script(generator, depth):
    if depth == 0:
        return generator.choice(PUSHES if generator.random() < 0.4 else DECOYS)
    first = generate_script(generator, depth - 1)
    second = generate_script(generator, depth - 1)
    number = generator.randrange(10**6)
    return generator.choice(TEMPLATES).format(a=first, b=second, quoted=shlex.quote(first), n=number)


def run_and_detect_push(script, directory):
    log = directory / "log"
    log.write_text("")
    environment = {"PATH": f"{directory}:/usr/bin:/bin", "LOG": str(log)}
    subprocess.run([BASH, "-c", script], env=environment, cwd=directory, input=b"", capture_output=True, timeout=30)
    return any(line.startswith(("push", "-C . push")) for line in log.read_text().splitlines())


def install_git_stub(directory):
    (directory / "git").write_text('#!/bin/sh\necho "$@" >> "$LOG"\n')
    (directory / "git").chmod(0o755)


@pytest.mark.skipif(not BASH, reason="bash is not installed")
def test_denial_agrees_with_what_bash_runs(tmp_path):
    install_git_stub(tmp_path)
    generator = random.Random(1)
    for _ in range(150):
        script = generate_script(generator, generator.randint(1, 3))
        assert bool(match_script("git push *", script, True)) == run_and_detect_push(script, tmp_path), script
