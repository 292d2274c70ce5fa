"""A hash of everything about a harness (a definition of how to run a task) that can affect a task's result.

Caches of results include this hash in their keys.
"""

import hashlib
import inspect
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from pydantic_core import to_json

from directory import config
from directory.harness.command_builder import get_static_placeholder_values
from directory.harness.definitions import DefinitionsFile
from directory.harness.plugin import ExecutorPlugin
from directory.harness.registry import Harness
from directory.harness.templates import find_placeholders, render_template

# These keys of a harness definition control only scheduling, messages and export, so they are not hashed.
_UNHASHED_KEYS = {"description", "concurrency", "queue", "timeout", "enabled", "notice", "export"}
_MODEL_OR_ENDPOINT_VARIABLE = re.compile(
    r"(?:^|_)(?:MODEL|BASE_URL|API_BASE|PROVIDER|ENDPOINT|USE_BEDROCK|USE_VERTEX(?:AI)?)(?:_|$)"
)
_VERSION_TIMEOUT_SECONDS = 30


def compute_harness_fingerprint(harness: Harness, executor: ExecutorPlugin) -> str:
    """Return a hash of the definition, the program or plugin, and the variables that select an endpoint or a model."""
    environment = config.copy_environment_without_secrets()
    endpoint_variables = {
        name: value for name, value in sorted(environment.items()) if _MODEL_OR_ENDPOINT_VARIABLE.search(name)
    }
    # Wrap the definition in a `DefinitionsFile`, whose pydantic serializer is already built. Building the serializer of
    # `HarnessDefinition` would take 12 ms.
    definition = DefinitionsFile(harnesses={"harness": harness.definition}).model_dump(
        mode="json", exclude={"harnesses": {"harness": _UNHASHED_KEYS}}, exclude_defaults=True
    )
    if harness.definition.argv:
        program_identity = _describe_command(harness, executor.context.work_dir, environment)
    else:
        program_identity = [_hash_file(inspect.getfile(type(executor)))]
    return hashlib.sha256(to_json([definition, ascii(endpoint_variables), program_identity])).hexdigest()


def _describe_command(harness: Harness, work_dir: Path, environment: dict[str, str]) -> list[str]:
    """Return the program's version, followed by a hash of each file that `argv` names by an absolute path.

    If the `version` command is absent or fails, a hash of the program replaces the version.
    """
    definition = harness.definition
    placeholder_values = get_static_placeholder_values(harness, work_dir)
    arguments = [
        render_template(template, placeholder_values)
        for template in definition.argv
        if find_placeholders(template) <= placeholder_values.keys()
    ]
    paths = [argument.partition("=")[2] if argument.startswith("-") else argument for argument in arguments[1:]]
    script_hashes = [_hash_file(path) for path in paths if path.startswith("/")]
    version_argv = [render_template(template, placeholder_values) for template in definition.version]
    if version_argv:
        with suppress(OSError, subprocess.SubprocessError):
            version = subprocess.check_output(
                version_argv,
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment,
                cwd="/",
                timeout=_VERSION_TIMEOUT_SECONDS,
            )
            return [version.decode(errors="replace"), *script_hashes]
    program = shutil.which(arguments[0]) if arguments else None
    return [_hash_file(program or ""), *script_hashes]


def _hash_file(path: str) -> str:
    """Return the SHA-256 of the file at `path`, or an empty string if it is not a readable regular file."""
    with suppress(OSError):
        if Path(path).is_file():
            with open(path, "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return ""
