"""The TypeScript recipe of docs/frameworks.md, compiled in strict mode against the generated types."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from directory.server.openapi import build_openapi_document, render_openapi_document

PACKAGE_DIRECTORY = Path(__file__).parent / "typescript"
NODE_MODULES = PACKAGE_DIRECTORY / "node_modules"


def run_package_command(application, name, *args):
    process = subprocess.run([NODE_MODULES / ".bin" / name, *args], cwd=application, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr


@pytest.mark.skipif(not NODE_MODULES.exists(), reason="scripts/test installs the packages")
def test_recipe_renders_revalidates_and_follows_events(release_digests, application, directory):
    for name in ("package.json", "main.ts"):
        shutil.copy(PACKAGE_DIRECTORY / name, application)
    (application / "node_modules").symlink_to(NODE_MODULES)
    (application / "openapi.json").write_bytes(render_openapi_document())
    run_package_command(application, "openapi-typescript", "openapi.json", "--output", "api.d.ts")
    run_package_command(application, "tsc", "--strict", "--skipLibCheck", "--module", "nodenext", "main.ts")

    with subprocess.Popen(["timeout", "60", "node", "main.js"], cwd=application, stdout=subprocess.PIPE) as process:
        before = json.loads(process.stdout.readline())
        directory.rollback("production")
        after = json.loads(process.stdout.readline())

    assert before["digest"] == release_digests[1]
    assert before["prompts"] == ["Refunds take 14 days."] * 2
    assert before["statuses"] == [200, 304]
    assert after["affected"] == ["support"]
    assert after["model"] == "model-1"
    assert after["prompts"] == ["Refunds take 30 days."] * 2


def test_response_fields_are_required_unless_they_can_be_omitted():
    schemas = build_openapi_document()["components"]["schemas"]
    assert "stale" not in schemas["RenderedProfile"]["required"]
    assert "default" not in schemas["RenderedProfile"]["properties"]["stale"]
    assert schemas["EventData"]["required"] == ["op", "name", "change", "affected"]
