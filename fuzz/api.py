"""Run Schemathesis against a loopback server that serves a temporary copy of the example profiles.

Usage: python -m fuzz.api SECONDS WORK_DIRECTORY [CALLER...]

The time is divided among the callers: by default the operator, and a named token for each scope.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from directory.authorization import GRANTABLE_SCOPES
from tests.helpers import CLI_COMMAND, REPOSITORY_ROOT, TOKEN, start_server_process, write_file

EXCLUDED_CHECKS = [
    # A request that matches the schema can still be invalid: content, ids and revisions are plain strings in it.
    "positive_data_acceptance",
    # Restoring an unknown revision returns 404, even for a profile that was just created.
    "ensure_resource_availability",
    # Deleting a profile that shadows a built-in one exposes the built-in, so its id still returns 200.
    "use_after_free",
]


def build_schemathesis_command(config_path, server_url, token, seconds):
    command = [Path(sys.executable).with_name("schemathesis"), "--config-file", config_path]
    command += ["run", f"{server_url}/openapi.json", "--header", f"Authorization: Bearer {token}"]
    command += ["--max-time", str(seconds), "--max-redirects", "0"]
    command += ["--checks", "all", "--exclude-checks", ",".join(EXCLUDED_CHECKS)]
    command += ["--exclude-path", "/v1/events"]  # The event stream never ends.
    return command


def build_server_environment(work_directory):
    """Return the server's variables. A value of None unsets one, so the user's own settings do not reach the server."""
    environment = {name: None for name in os.environ if name.startswith(("DIRECTORY_", "OPENAI_"))}
    environment["DIRECTORY_TOKEN"] = TOKEN
    environment["DIRECTORY_HOME"] = str(work_directory / "home")
    environment["XDG_STATE_HOME"] = str(work_directory / "state")
    # With only git on PATH, a generated run cannot start an agent CLI.
    program_directory = work_directory / "bin"
    program_directory.mkdir()
    (program_directory / "git").symlink_to(shutil.which("git"))
    environment["PATH"] = str(program_directory)
    return environment


def create_project(root):
    """Create a git repository at `root` with the example profiles and a skill."""
    write_file(root / "skills/pdf/SKILL.md", "---\nname: pdf\ndescription: Fills forms.\n---\nSteps.\n")
    for name in ("agents", "prompts"):
        shutil.copytree(REPOSITORY_ROOT / name, root / name)
    for command in ("init --quiet", "add .", "-c user.name=Test -c user.email=test@example.com commit -qm Add"):
        subprocess.run(["git", *command.split()], cwd=root, check=True)


def create_token(scope, environment):
    variables = {name: value for name, value in environment.items() if value}
    argv = [*CLI_COMMAND, "tokens", "create", scope, "--scope", scope]
    return subprocess.run(argv, env=variables, capture_output=True, text=True, check=True).stdout.strip()


def create_label_and_proposal(http):
    """Create the label `production` and a proposal through the client `http`. Return the proposal's id."""
    http.post("/v1/releases/production/promote", json={"all": True}).raise_for_status()
    change = {"kind": "agents", "id": "other", "content": "---\nname: Other\n---\nText\n"}
    return http.post("/v1/proposals", json={"title": "Add other", "changes": [change]}).raise_for_status().json()["id"]


def has_tested_operation(report_path):
    """Return False if the JUnit report has only skipped tests. Schemathesis exits with 0 in that case."""
    if any(case.find("skipped") is None for case in ElementTree.parse(report_path).iter("testcase")):
        return True
    print("No operation was tested; pass more seconds.")
    return False


def fuzz_as_caller(caller, seconds, work_directory):
    """Return True if no check fails and the server logs no traceback. `caller` is "operator" or a scope."""
    root = work_directory / "root"
    create_project(root)
    environment = build_server_environment(work_directory)
    token = TOKEN if caller == "operator" else create_token(caller, environment)
    log_path = work_directory / "server.log"
    with (
        start_server_process("--root", root, "--allow-runs", "--no-bundles", env=environment, cwd=root) as server,
        log_path.open("w") as log_file,
    ):
        log_copier = subprocess.Popen(["cat"], stdin=server.process.stderr, stdout=log_file)
        server.http.get("/openapi.json", timeout=120)  # The first request builds it, and Schemathesis waits only 10 s.
        config = (REPOSITORY_ROOT / "fuzz" / "schemathesis.toml").read_text()
        config = config.replace("PROPOSAL_ID", create_label_and_proposal(server.http))
        config_path = write_file(work_directory / "schemathesis.toml", config)
        command = build_schemathesis_command(config_path, server.url, token, seconds)
        report_path = work_directory / "report.xml"
        command += ["--report", "junit", "--report-junit-path", report_path]
        exit_status = subprocess.run(command, cwd=work_directory, env=os.environ | {"no_proxy": "*"}).returncode
    log_copier.wait()
    server_log = log_path.read_text()
    print(server_log, end="")
    return exit_status == 0 and "Traceback" not in server_log and has_tested_operation(report_path)


def main(seconds, work_directory, callers):
    """Return a nonzero exit status if fuzzing fails for one of `callers`."""
    failed_callers = []
    for caller in callers:
        print(f"== as {caller}", flush=True)
        if not fuzz_as_caller(caller, max(seconds // len(callers), 1), work_directory / caller):
            failed_callers.append(caller)
    return f"Failed as: {', '.join(failed_callers)}" if failed_callers else 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:] or ["operator", *GRANTABLE_SCOPES]))
