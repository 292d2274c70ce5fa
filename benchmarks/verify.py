"""Compare `directory verify` with agent-reliability-harness 0.2.2, as processes that each write a JSON report.

    python -m benchmarks.verify [PATH/TO/arh]

Install `arh` in a separate virtual environment. Without it, the baseline is omitted.
"""

import json
import os
import random
import shutil
import sys
from contextlib import chdir
from pathlib import Path

from benchmarks.corpus import generate_markdown
from benchmarks.measurement import measure_commands
from benchmarks.report import format_duration, print_duration_ratio, print_header, print_result, print_speedup
from benchmarks.servers import DIRECTORY_COMMAND, create_workspace

POLICY = {
    "policy_id": "support",
    "allowed_tools": {
        "find_ticket": {"required_arguments": {"ticket": {"type": "str", "pattern": r"T-\d+"}}},
        "search": {"required_arguments": {"query": "str"}, "optional_arguments": {"limit": {"type": "int", "max": 50}}},
        "reply": {"required_arguments": {"ticket": "str", "via": {"enum": ["mail", "chat"]}}, "side_effect": True},
    },
    "sequence": {
        "required_tools": ["find_ticket"],
        "forbidden_tools": ["close"],
        "call_order": ["find_ticket", "reply"],
    },
    "error_handling": {"require_retry_on_error": True, "max_attempts": 3},
    "completion": {"require_final_response": True},
    "budgets": {"max_step_latency_ms": 2000, "max_total_cost_usd": 1000},
    "unsafe_patterns": ["ignore (all|the) previous instructions", r"\bpassword\s*[:=]"],
    "grounding": {"require_citations": True, "require_valid_citation_urls": True},
}


def make_trace(trace_id: str, step_count: int, rng: random.Random, *, calls_fail: bool = False) -> str:
    """Return a JSON trace that cycles through three tool calls and a response. About 2% of steps exceed a limit."""
    steps = []
    for index in range(step_count):
        ticket = f"T-{rng.randrange(10**7)}"
        text = generate_markdown(1, rng)
        templates = [
            {"tool_name": "find_ticket", "arguments": {"ticket": ticket}, "output": {"state": "open", "title": text}},
            {"tool_name": "search", "arguments": {"query": text[:30], "limit": 5}, "output": [text, text[40:]]},
            {"tool_name": "reply", "arguments": {"ticket": ticket, "via": "mail"}, "output": "sent"},
            {"text": text, "requires_grounding": True, "citations": [{"url": f"https://example.org/{ticket}"}]},
        ]
        step = templates[index % len(templates)]
        is_tool_call = "tool_name" in step
        step["step_id"] = f"s{index}"
        step["type"] = "tool_call" if is_tool_call else "model_response"
        step["latency_ms"] = rng.randrange(2040)
        step["cost_usd"] = rng.randrange(99) / 1e4
        step["input_tokens"] = rng.randrange(900)
        if calls_fail and is_tool_call:
            step["error"] = "timed out"
        steps.append(step)
    return json.dumps({"trace_id": trace_id, "agent_name": "support", "workflow": "tickets", "steps": steps})


def write_inputs(small_trace_paths: list[str], failing_trace_paths: list[str]) -> None:
    """Write the policy, the profile and every trace into the working directory."""
    Path("policy.json").write_text(json.dumps(POLICY))
    Path("agents").mkdir()
    Path("agents/support.md").write_text(f"---\nname: Support\npolicy: {json.dumps(POLICY)}\n---\nHelp.\n")
    rng = random.Random(1)
    Path("many").mkdir()
    for path in small_trace_paths:
        Path(path).write_text(make_trace(path, 4, rng))
    Path("failing").mkdir()
    for index, path in enumerate(failing_trace_paths):
        Path(path).write_text(make_trace(path, 4, rng, calls_fail=index % 10 != 0))
    Path("long.json").write_text(make_trace("long", 100_000, rng))
    Path("failed-50k.json").write_text(make_trace("failed-50k", 50_000, rng, calls_fail=True))
    Path("failed-200k.json").write_text(make_trace("failed-200k", 200_000, rng, calls_fail=True))
    Path("one.json").write_text(make_trace("one", 4, random.Random(3)))


def build_command(program: list[str], trace_paths: list[str], report_path: str) -> list[str]:
    """Return a command that runs `program` and treats exit status 1, a failed verdict, as success."""
    options = ["--policy", "policy.json", "--quiet", "--json-out", report_path]
    return ["sh", "-c", '"$@"; [ $? -le 1 ]', "sh", *program, *trace_paths, *options]


def build_verify_command(trace_paths: list[str]) -> list[str]:
    return build_command([DIRECTORY_COMMAND, "verify"], trace_paths, "directory.json")


def compare_with_arh(arh: str | None, label: str, trace_paths: list[str]) -> None:
    command = build_verify_command(trace_paths)
    if not arh:
        (seconds,) = measure_commands(command, repeat=3)
        print_result(label, format_duration(seconds), target="2 times")
        return
    seconds, baseline = measure_commands(command, build_command([arh, "validate"], trace_paths, "arh.json"), repeat=3)
    summary = json.loads(Path("directory.json").read_bytes())["summary"]
    expected_summary = json.loads(Path("arh.json").read_bytes())["summary"]
    assert summary == expected_summary, (summary, expected_summary)
    print_speedup(label, seconds, baseline, "arh", target="2 times")


def measure_scaling() -> None:
    small_seconds, large_seconds = measure_commands(
        build_verify_command(["failed-50k.json"]),
        build_verify_command(["failed-200k.json"]),
        repeat=1,
    )
    label = "200,000 steps, every call failed"
    print_duration_ratio(label, large_seconds, small_seconds, "50,000 steps", target="linear: about 4")


def measure_single_trace() -> None:
    baseline, policy_seconds, agent_seconds = measure_commands(
        [DIRECTORY_COMMAND, "get", "support"],
        [DIRECTORY_COMMAND, "verify", "one.json", "--policy", "policy.json"],
        [DIRECTORY_COMMAND, "verify", "one.json", "--agent", "support"],
    )
    print_duration_ratio("one small trace, `--policy`", policy_seconds, baseline, "`get`", target="1.2")
    print_duration_ratio("one small trace, `--agent`", agent_seconds, baseline, "`get`", target="1.2")


def main() -> None:
    arh = os.path.abspath(sys.argv[1]) if len(sys.argv) > 1 else shutil.which("arh")
    small_trace_paths = [f"many/{index}.json" for index in range(20_000)]
    failing_trace_paths = [f"failing/{index}.json" for index in range(20_000)]
    with create_workspace() as workspace, chdir(workspace):
        write_inputs(small_trace_paths, failing_trace_paths)
        print_header()
        compare_with_arh(arh, "20,000 traces of 4 steps", small_trace_paths)
        compare_with_arh(arh, "the same, 90% with several findings", failing_trace_paths)
        compare_with_arh(arh, "one trace of 100,000 steps", ["long.json"])
        measure_scaling()
        measure_single_trace()


if __name__ == "__main__":
    main()
