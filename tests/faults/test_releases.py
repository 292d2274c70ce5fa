"""Releases under kills, and under load through replicas that pull."""

import os
import random
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

from directory import Client, Directory
from directory.releases.canary import is_canary_key
from tests.faults.history_checker import choose_count
from tests.git_fixtures import GitRunner, git, isolate_git_config  # noqa: F401 (fixtures)
from tests.helpers import make_profile_text, start_server, wait_until, write_file

# For each line of input, this forks a child that promotes until it is killed. A fork is much quicker than a start.
PROMOTER_SCRIPT = """
import itertools, os, sys
from pathlib import Path
import directory.services.promotion, directory.audit.recorder, filelock
from directory import Directory

root = Path(sys.argv[1])
for line in sys.stdin:
    if os.fork() == 0:
        with Directory(root) as profiles:
            for index in itertools.count():
                marker = f"{line.strip()}-{index}"
                (root / "agents/base.md").write_text(f"---\\nname: Base\\n---\\n{marker}\\n")
                (root / "skills/pdf/SKILL.md").write_text(marker)
                label = f"label-{line.strip()}-{index}" if index % 3 == 2 else "production"
                os.write(1, f"start {os.getpid()} {label} {marker}\\n".encode())
                profiles.promote(label, all=True)
                os.write(1, f"done {os.getpid()} {label} {marker}\\n".encode())
    os.wait()
    os.write(1, b"killed\\n")
"""
CHILD_IDS = [f"child-{index}" for index in range(8)]


def read_label_marker(directory, label):
    """Return the marker that every id and skill of `label` has, or None if the label does not exist."""
    if label not in directory.workspace.releases.list_labels():
        return None
    markers = {directory.prompt(f"{id}@{label}") for id in ("base", *CHILD_IDS)}
    [marker] = markers | {directory.get_skill("pdf", ref=label).body}
    return marker


def test_killed_promotion_leaves_label_wholly_before_or_after(root, agents):
    rng = random.Random(1)
    write_file(root / "skills/pdf/SKILL.md", "")
    for id in CHILD_IDS:
        write_file(agents / f"{id}.md", make_profile_text("", extends="base"))
    markers = {}
    interrupted_count = 0
    argv = [sys.executable, "-c", PROMOTER_SCRIPT, root]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as promoter:
        for round_index in range(choose_count(6, 200)):
            promoter.stdin.write(f"{round_index}\n")
            # The kill comes at a random fraction of the duration of the promotion before.
            lines = [promoter.stdout.readline() for _ in range(rng.choice([3, 5]))]
            start_time = time.monotonic()
            lines += [promoter.stdout.readline(), promoter.stdout.readline()]
            time.sleep(rng.random() * (time.monotonic() - start_time))
            os.kill(int(lines[0].split()[1]), signal.SIGKILL)
            lines += iter(promoter.stdout.readline, "killed\n")

            for action, _, label, marker in map(str.split, lines):
                if action == "done":
                    markers[label] = marker
            with Directory(root) as directory:
                if action == "start":
                    interrupted_count += 1
                    current_marker = read_label_marker(directory, label)
                    assert current_marker in (markers.get(label), marker)
                    markers[label] = current_marker
                assert read_label_marker(directory, "production") == markers["production"]
    with Directory(root) as directory:
        directory.prune_releases()
        assert {label: read_label_marker(directory, label) for label in markers} == markers
    assert not list(root.glob(".agent-releases/**/.agent-directory-*"))
    assert interrupted_count
    print(f"{interrupted_count} of {round_index + 1} kills interrupted a promotion")


def read_with_curl(url, key):
    argv = ["curl", "-fsSi", "--noproxy", "*", f"{url}/v1/agents/child@production/prompt?key={key}"]
    head, _, body = subprocess.run(argv, capture_output=True, check=True).stdout.decode().partition("\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.split("\r\n")[1:])
    return headers["directory-digest"], body


def read_with_client(client, key):
    rendered = client.render_profile("child@production", key=key)
    assert rendered.system_prompt.startswith(rendered.model)
    return rendered.digest, rendered.system_prompt


def test_every_response_is_one_version_through_replicas_that_pull(root, agents, git, tmp_path):  # noqa: F811
    author = Directory(root)
    versions = {}
    keys = [f"user-{index}" for index in range(12)]
    canary_keys = {key for key in keys if is_canary_key(key.encode(), 50)}

    def save_version(name):
        write_file(agents / "base.md", make_profile_text(f"{name} base. " * 500, model=name))
        write_file(agents / "child.md", make_profile_text(f"{name} child.", extends="base"))
        versions[name] = (author.get("child").digest, author.prompt("child"))

    save_version("old")
    author.promote("production", all=True)
    git.commit()
    with ExitStack() as stack:
        replicas = []
        readers = []
        for name in ("first", "second"):
            GitRunner(tmp_path)("clone", "--quiet", "--depth=1", f"file://{root}", name)
            replicas.append(GitRunner(tmp_path / name))
            url = stack.enter_context(start_server(Directory(tmp_path / name, read_only=True), heartbeat=60)).url
            readers.append(partial(read_with_curl, url))
            for is_live in (True, False):
                readers.append(partial(read_with_client, stack.enter_context(Client(url, live=is_live))))
        stopped = threading.Event()

        def read_until_stopped(read):
            responses = set()
            rng = random.Random(1)
            while not stopped.wait(0.005):
                responses.add(read(rng.choice(keys)))
            return responses

        def publish(stable_name, canary_name):
            git.commit()
            for replica in replicas:
                replica("pull", "--quiet", "--ff-only")
            for read in readers:
                for key in (min(canary_keys), min(set(keys) - canary_keys)):
                    expected = versions[canary_name if key in canary_keys else stable_name]
                    wait_until(lambda read=read, key=key, expected=expected: read(key) == expected)

        pool = stack.enter_context(ThreadPoolExecutor(len(readers)))
        stack.callback(stopped.set)
        futures = [pool.submit(read_until_stopped, read) for read in readers]
        for round_index in range(choose_count(1, 10)):
            save_version(f"new{round_index}")
            author.promote("production", all=True)
            publish(f"new{round_index}", f"new{round_index}")
            save_version(f"canary{round_index}")
            author.promote("production", all=True, percent=50)
            publish(f"new{round_index}", f"canary{round_index}")
            author.rollback("production")
            publish(f"new{round_index}", f"new{round_index}")
            author.rollback("production")
            publish("old", "old")
        stopped.set()
        for future in futures:
            assert set() < future.result() <= set(versions.values())
        assert {read(key) for read in readers for key in keys} == {versions["old"]}
