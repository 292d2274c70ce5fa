"""Measure the language server's latency at 10,000 profiles, as an editor sees it over standard input and output.

It takes about a minute, because it types at a person's speed and waits for the whole project to be linted.
"""

import itertools
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.corpus import make_corpus, make_profile_id
from benchmarks.measurement import compute_column_medians, read_cpu_seconds, read_memory_mb
from benchmarks.report import format_duration, print_header, print_result
from benchmarks.servers import create_workspace
from tests.lsp.editor import Editor, get_position

PROFILE_COUNT = 10_000
START_COUNT = 5
SAMPLE_COUNT = 25
TYPING_INTERVAL_SECONDS = 0.1
BASE = f"agents/{make_profile_id(0)}.md"
FRAGMENT = "prompts/common.md"
LEAF = f"agents/{make_profile_id(8)}.md"


def wait_for_diagnostics(editor: Editor, name: str) -> None:
    editor.diagnostics.pop(editor.root / name, None)
    while editor.root / name not in editor.diagnostics:
        editor.receive_message()


def print_latency(label: str, action: Callable[[], object], editor: Editor, target: str) -> None:
    """Repeat `action` at typing speed, and print the median and the 95th percentile of its duration."""
    samples = []
    for _ in range(SAMPLE_COUNT):
        time.sleep(TYPING_INTERVAL_SECONDS)
        editor.synchronize()
        start_time = time.perf_counter()
        action()
        samples.append(time.perf_counter() - start_time)
    median = format_duration(statistics.median(samples))
    percentile = format_duration(statistics.quantiles(samples, n=20)[-1])
    print_result(label, f"{median} (p95 {percentile})", target=target)


def measure_keystrokes(editor: Editor, name: str, label: str, marker: str = "\n- ") -> None:
    """Type after the first `marker` in the file `name`, and wait for the diagnostics of that file."""
    text = editor.read_text(name)
    lengths = itertools.count(1)

    def type_character() -> None:
        editor.set_text(name, text.replace(marker, marker + "x" * next(lengths), 1))
        wait_for_diagnostics(editor, name)

    print_latency(f"diagnostics, {label}", type_character, editor, "50 ms")
    editor.set_text(name, text)


def measure_completion(editor: Editor, label: str) -> None:
    text = editor.read_text(LEAF)
    position = get_position(text, text.index("extends: p") + len("extends: p"))
    params = {"textDocument": editor.get_document(LEAF), "position": position}

    def request_completion() -> None:
        editor.set_text(LEAF, text)  # An editor first sends the keystroke, which the server lints.
        editor.request("textDocument/completion", params)

    print_latency(f"keystroke and completion, {label}", request_completion, editor, "30 ms")


def measure_descendant(editor: Editor) -> None:
    """Break and repair the base in turn, and wait for the diagnostics of the open file `LEAF`."""
    text = editor.read_text(BASE)
    texts = itertools.cycle([text.replace("\n---", "\n--", 1), text])

    def toggle_error() -> None:
        editor.set_text(BASE, next(texts))
        wait_for_diagnostics(editor, LEAF)

    print_latency("diagnostics, in an open descendant of the edited base", toggle_error, editor, "50 ms")


def create_project(root: Path) -> None:
    """Write profiles that all descend from `BASE` and include `FRAGMENT`, which uses a variable of `BASE`."""
    make_corpus(root, PROFILE_COUNT, descendant_count=PROFILE_COUNT - 1)
    for path in (root / "agents").iterdir():
        keys = "include: common\nvariables: {language: Go}" if path == root / BASE else "include: common"
        path.write_text(path.read_text(encoding="utf-8").replace("\n---", f"\n{keys}\n---", 1), encoding="utf-8")
    (root / FRAGMENT).parent.mkdir()
    (root / FRAGMENT).write_text("## Language\n- Write {{language}}.\n", encoding="utf-8")


def read_runnable_seconds(pid: int) -> float:
    """Return the time that the main thread of process `pid` has run, or waited for a core. Linux only."""
    running_ns, waiting_ns, _ = Path(f"/proc/{pid}/schedstat").read_text().split()
    return (int(running_ns) + int(waiting_ns)) / 1e9


def wait_until_idle(editor: Editor) -> None:
    """Wait for a second in which the server is mostly asleep. Its polls alone take a twentieth of that."""
    previous_seconds = -1.0
    while read_runnable_seconds(editor.process.pid) - previous_seconds > 0.4:
        previous_seconds = read_runnable_seconds(editor.process.pid)
        time.sleep(1)


def measure_start(root: Path) -> list[float]:
    """Start a server, and return the elapsed and the CPU seconds until its first diagnostics."""
    start_time = time.perf_counter()
    with Editor(root) as editor:
        editor.set_text(LEAF)
        wait_for_diagnostics(editor, LEAF)
        return [time.perf_counter() - start_time, read_cpu_seconds(editor.process.pid)]


def measure_session(root: Path) -> None:
    with Editor(root) as editor:
        editor.set_text(LEAF)
        wait_for_diagnostics(editor, LEAF)
        measure_keystrokes(editor, LEAF, "8 hops deep, while the project loads")
        measure_completion(editor, "of a parent, while the project loads")
        wait_until_idle(editor)
        print_result("CPU time to lint the whole project", format_duration(read_cpu_seconds(editor.process.pid)))
        measure_keystrokes(editor, LEAF, "8 hops deep")
        measure_completion(editor, "of a parent")
        measure_keystrokes(editor, BASE, "in the base of all other profiles")
        measure_keystrokes(editor, BASE, "in that base, which each keystroke leaves invalid", marker="\n---")
        measure_keystrokes(editor, FRAGMENT, "in a fragment that all profiles include")
        measure_descendant(editor)
        print_result("resident memory", f"{read_memory_mb(editor.process.pid):.0f} MB")


def main() -> None:
    with create_workspace() as workspace:
        create_project(workspace)
        print_header()
        medians = compute_column_medians(measure_start(workspace) for _ in range(START_COUNT))
        elapsed, cpu_time = map(format_duration, medians)
        print_result("first diagnostics, from the process's start", f"{elapsed} (CPU {cpu_time})", target="1 s")
        measure_session(workspace)


if __name__ == "__main__":
    main()
