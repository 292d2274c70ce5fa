"""Time each operation through each interface that has it, in a small and a large project.

Usage: python -m benchmarks.operation_matrix [--profiles N] [--extreme] [INTERFACE...]

`--extreme` instead times the operations on profiles over HTTP, on corpora of unusual shapes.
"""

import argparse
import http.client
import os
import statistics
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import anyio.from_thread
import mcp
from pydantic_core import to_jsonable_python

from benchmarks.corpus import make_corpus, make_profile_id
from benchmarks.measurement import measure_call, measure_command
from benchmarks.operation_steps import LEAF_ID, Step, create_project, generate_profile_steps, generate_project_steps
from benchmarks.report import print_header, print_row
from benchmarks.servers import DIRECTORY_COMMAND, TOKEN, create_workspace, serve_directory
from directory import AsyncClient, Client, Directory
from directory.api import OPERATIONS
from directory.client.serialization import encode_request
from directory.integrations.mcp.tools import TOOLS

Call = Callable[[], object]
CallFactory = Callable[[Step], Call | None]
"""Returns the call to time, or None if the interface lacks the step's operation."""
StepGenerator = Callable[[str], Iterator[Step]]
"""Takes the id of a round."""

HTTP_INTERFACES = ("HTTP", "Client", "AsyncClient")
INTERFACES = ("Python", *HTTP_INTERFACES, "MCP", "command")
SMALL_PROFILE_COUNT = 10
TIMED_ROUND_COUNT = 3
CACHING_COMMANDS = (["list", "budget"], ["update", LEAF_ID, "--set", "color=red"], ["check"], ["diff"])


def prepare_method_call(target: object, step: Step) -> Call | None:
    if step.method not in OPERATIONS and not isinstance(target, Directory):
        return None
    return partial(getattr(target, step.method), **step.arguments)


def prepare_async_call(client: AsyncClient, portal: anyio.from_thread.BlockingPortal, step: Step) -> Call | None:
    call = prepare_method_call(client, step)
    return partial(portal.call, call) if call else None


def prepare_http_call(connection: http.client.HTTPConnection, step: Step) -> Call | None:
    operation = OPERATIONS.get(step.method)
    if operation is None:
        return None
    target, body = encode_request(operation, dict(operation.validate(step.arguments)))

    def send_request() -> None:
        connection.request(operation.method, target, body, {"Authorization": f"Bearer {TOKEN}"})
        response = connection.getresponse()
        response_body = response.read()
        assert response.status < 300, response_body

    connection.close()  # The server may have closed it while it was idle.
    connection.connect()
    return send_request


def prepare_mcp_call(client: mcp.Client, portal: anyio.from_thread.BlockingPortal, step: Step) -> Call | None:
    tool_names = {tool.operation.name: tool_name for tool_name, tool in TOOLS.items()}
    if step.method not in tool_names:
        return None
    arguments = to_jsonable_python(step.arguments)

    def call_tool() -> None:
        result = portal.call(client.call_tool, tool_names[step.method], arguments)
        assert not result.is_error, result

    return call_tool


def prepare_command_call(root: Path, step: Step) -> Call | None:
    if not step.command:
        return None
    argv = [DIRECTORY_COMMAND, *step.command, "--root", str(root)]
    return partial(subprocess.run, argv, input=step.stdin.encode(), capture_output=True, check=True)


@contextmanager
def open_interface(interface: str, root: Path, port: int | None) -> Iterator[CallFactory]:
    """Yield the call factory of `interface`. Those in `HTTP_INTERFACES` use the server at `port`."""
    url = f"http://127.0.0.1:{port}"
    with ExitStack() as stack:
        portal = stack.enter_context(anyio.from_thread.start_blocking_portal())
        if interface == "Python":
            yield partial(prepare_method_call, stack.enter_context(Directory(root)))
        elif interface == "command":
            yield partial(prepare_command_call, root)
        elif interface == "MCP":
            arguments = ["mcp", "--allow-writes", "--allow-proposals", "--root", str(root)]
            parameters = mcp.StdioServerParameters(command=DIRECTORY_COMMAND, args=arguments, env=dict(os.environ))
            client = stack.enter_context(portal.wrap_async_context_manager(mcp.Client(parameters)))
            yield partial(prepare_mcp_call, client, portal)
        elif interface == "Client":
            yield partial(prepare_method_call, stack.enter_context(Client(url, timeout=120)))
        elif interface == "AsyncClient":
            client = stack.enter_context(portal.wrap_async_context_manager(AsyncClient(url, timeout=120)))
            yield partial(prepare_async_call, client, portal)
        else:
            connection = http.client.HTTPConnection("127.0.0.1", port)
            stack.callback(connection.close)
            yield partial(prepare_http_call, connection)


def format_milliseconds(seconds: float) -> str:
    milliseconds = seconds * 1000
    if milliseconds >= 10:
        return f"{milliseconds:,.0f}"
    return f"{milliseconds:.2g}"


def measure_interface(interface: str, root: Path, port: int | None, generate_steps: StepGenerator) -> dict[str, str]:
    """Return the formatted median milliseconds of each step, by label, and "" for a step that `interface` lacks.

    A long-lived process gets one more round as a warm-up. A command runs once, after its caches are built.
    """
    round_count = TIMED_ROUND_COUNT + 1
    if interface == "command":
        round_count = 1
        for command in CACHING_COMMANDS:
            measure_command([DIRECTORY_COMMAND, *command, "--root", root])
    durations_by_label: dict[str, list[float]] = defaultdict(list)
    with open_interface(interface, root, port) as prepare_call:
        for round_index in range(round_count):
            for step in generate_steps(f"{interface.lower()}-{round_index}"):
                durations = durations_by_label[step.label]
                call = prepare_call(step)
                if call is not None:
                    durations.append(measure_call(call))
    return {
        label: format_milliseconds(statistics.median(durations[-TIMED_ROUND_COUNT:])) if durations else ""
        for label, durations in durations_by_label.items()
    }


def measure_project(root: Path, interfaces: list[str]) -> dict[str, dict[str, str]]:
    """Return the results of `measure_interface`, by interface. The server runs only while its clients are timed."""
    generate_steps = partial(generate_project_steps, root)
    results = {}
    for interface in interfaces:
        if interface not in HTTP_INTERFACES:
            results[interface] = measure_interface(interface, root, None, generate_steps)
    http_interfaces = [interface for interface in interfaces if interface in HTTP_INTERFACES]
    if http_interfaces:
        with serve_directory(root) as server:
            for interface in http_interfaces:
                results[interface] = measure_interface(interface, root, server.port, generate_steps)
    return results


def report_by_interface(workspace: Path, interfaces: list[str], large_profile_count: int) -> None:
    results = []
    for name, profile_count in (("small", SMALL_PROFILE_COUNT), ("large", large_profile_count)):
        create_project(workspace / name, profile_count)
        results.append(measure_project(workspace / name, interfaces))
    print_header([f"ms at {SMALL_PROFILE_COUNT} / {large_profile_count:,}", *interfaces])
    for label in results[0][interfaces[0]]:
        cells = [" / ".join(filter(None, [result[name][label] for result in results])) for name in interfaces]
        print_row(label, *cells)


def make_nested_corpus(root: Path, profile_count: int) -> None:
    make_corpus(root, profile_count)
    for index, path in enumerate(sorted((root / "agents").iterdir())):
        subdirectory = root / "agents" / f"team-{index % 50}" / f"group-{index % 2000}"
        subdirectory.mkdir(parents=True, exist_ok=True)
        path.rename(subdirectory / path.name)


def make_half_invalid_corpus(root: Path, profile_count: int) -> None:
    make_corpus(root, profile_count)
    for index in range(9, profile_count, 2):
        path = root / "agents" / f"{make_profile_id(index)}.md"
        path.write_bytes(path.read_bytes().replace(b"name: ", b"tools: [unclosed\nname: ", 1))


def report_by_corpus(profile_count: int) -> None:
    corpus_writers: dict[str, Callable[[Path, int], object]] = {
        "all under one base": partial(make_corpus, descendant_count=profile_count - 1),
        "300 files of 250 KB": lambda root, _: make_corpus(root, 300, body_bytes=240_000),
        "in up to 2,000 subdirectories": make_nested_corpus,
        "half invalid": make_half_invalid_corpus,
    }
    results = []
    for write_corpus in corpus_writers.values():
        with tempfile.TemporaryDirectory() as path:
            root = Path(path)
            write_corpus(root, profile_count)
            with serve_directory(root) as server:
                results.append(measure_interface("HTTP", root, server.port, generate_profile_steps))
    print_header([f"ms over HTTP, at {profile_count:,}", *corpus_writers])
    for label in results[0]:
        print_row(label, *(result[label] for result in results))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("interfaces", nargs="*", metavar="INTERFACE", help=", ".join(INTERFACES))
    parser.add_argument("--profiles", type=int, default=10_000, help="the size of the large project")
    parser.add_argument("--extreme", action="store_true")
    options = parser.parse_args()
    if not set(options.interfaces) <= set(INTERFACES):
        parser.error(f"an INTERFACE must be one of {', '.join(INTERFACES)}")

    with create_workspace() as workspace:
        os.environ["DIRECTORY_CACHE"] = str(workspace / "cache")
        if options.extreme:
            report_by_corpus(options.profiles)
        else:
            report_by_interface(workspace, options.interfaces or list(INTERFACES), options.profiles)


if __name__ == "__main__":
    main()
