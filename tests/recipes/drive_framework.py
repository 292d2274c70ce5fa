"""Usage: drive_framework.py FRAMEWORK. Call that recipe once for each line of stdin, and print its trace's digest."""

import importlib
import json
import os
import sys
from pathlib import Path


def delete_order(order: int) -> str:
    """Delete an order."""
    return "deleted"


def run_pydantic_ai(call_recipe):
    importlib.import_module("record_spans")
    response = call_recipe("Hello", "user-1", [delete_order])
    last_export = json.loads(Path("spans.jsonl").read_text().splitlines()[-1])
    (span,) = last_export["resourceSpans"][0]["scopeSpans"][0]["spans"]
    attributes = {pair["key"]: pair["value"] for pair in span["attributes"]}
    return response, json.loads(attributes["metadata"]["stringValue"])


def run_openai_agents(call_recipe):
    from unittest.mock import create_autospec

    import agents

    processor = create_autospec(agents.TracingProcessor, instance=True)
    agents.set_trace_processors([processor])  # Replaces the exporter that would send traces to OpenAI.
    response = call_recipe("Hello", "user-1", [agents.function_tool(delete_order)])
    return response, processor.on_trace_end.call_args.args[0].metadata


def run_langgraph(call_recipe):
    from langchain_core.tracers.context import collect_runs

    with collect_runs() as collector:
        response = call_recipe("Hello", "user-1", [delete_order])
    return response, collector.traced_runs[-1].metadata


def main():
    sys.path.insert(0, os.getcwd())
    framework = sys.argv[1]
    runners = {"pydantic_ai": run_pydantic_ai, "openai_agents": run_openai_agents, "langgraph": run_langgraph}
    recipe = importlib.import_module(f"with_{framework}")
    for _ in sys.stdin:
        response, metadata = runners[framework](recipe.answer)
        print(json.dumps({"response": response, "digest": metadata["profile_digest"]}), flush=True)


if __name__ == "__main__":
    main()
