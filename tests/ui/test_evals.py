"""The Evals tab, and saving a run as a case."""

import json
import re
import threading

import pytest
import yaml
from playwright.sync_api import expect

from directory import Directory
from directory.server.named_tokens import create_token
from tests.evals.conftest import model, respond_with_prompt, team  # noqa: F401
from tests.helpers import make_profile_text, start_server, write_file
from tests.ui.driver import assert_accessible

MARKUP = "<img src=x onerror=alert(1)>"

pytestmark = pytest.mark.usefixtures("team")


@pytest.fixture
def endpoint(request):
    """The chat endpoint behind the default harness. It responds with the system prompt."""
    return request.getfixturevalue("model")


@pytest.fixture
def server(root, endpoint):
    with start_server(Directory(root), allow_runs=True) as server:
        yield server


def get_row(tab, case_id):
    return tab.main.get_by_role("row").filter(has=tab.get_button(case_id))


def get_badges(tab, case_id):
    return get_row(tab, case_id).locator("td .badge")


def read_cases(agents, id):
    return yaml.safe_load((agents / f"{id}.eval.yaml").read_text())["cases"]


def test_draft_is_compared_with_the_saved_profile_for_each_descendant(open_editor, agents):
    saved_text = (agents / "base.md").read_text()
    tab = open_editor("agents/base/evals")
    expect(get_row(tab, "refund-window").get_by_text("Not run")).to_have_count(4)
    tab.get_button("Count calls").click()
    expect(get_badges(tab, "refund-window")).to_have_text(["Not cached"] * 4)
    tab.get_button("Run all").click()
    expect(get_badges(tab, "refund-window")).to_have_text(["Passed"] * 4)

    tab.get_link("Form").click()
    tab.get_field("System prompt").fill("Refuse every request.")
    tab.get_link("Evals").click()
    tab.expect_text("have changed since this eval")
    tab.get_button("Compare draft with saved").click()
    expect(get_badges(tab, "refund-window")).to_have_text(["Regressed"] * 4)
    assert_accessible(tab, "The eval failed")
    assert (agents / "base.md").read_text() == saved_text

    tab.page.reload()
    tab.get_button("refund-window").focus()
    expect(get_badges(tab, "refund-window")).to_have_count(4)
    for key in ("End", "ArrowLeft", "Home", "ArrowRight", "Enter"):
        tab.page.keyboard.press(key)
    expect(tab.dialog.get_by_role("heading", level=2)).to_have_text("refund-window on base")
    expect(tab.get_field("Saved text")).to_contain_text("within 30 days")
    expect(tab.get_field("Draft text")).to_have_text("I refuse.")
    expect(tab.get_field("Draft").get_by_role("listitem")).to_contain_text("Failedcontains30")
    tab.page.keyboard.press("Escape")
    expect(get_row(tab, "refund-window").locator("td button").first).to_be_focused()
    tab.page.close()


def test_rubric_is_shown_as_model_graded_and_text_is_escaped(open_editor, endpoint, agents):
    verdict = json.dumps({"reason": f"It promises {MARKUP}", "pass": False})
    endpoint.respond = lambda system_prompt, task: verdict if "No promise" in system_prompt else MARKUP
    case = {"id": MARKUP, "task": MARKUP, "expect": [{"rubric": f"No promise {MARKUP}"}]}
    write_file(agents / "sales.eval.yaml", json.dumps({"cases": [case]}))
    tab = open_editor("agents/sales/evals")
    tab.page.set_viewport_size({"width": 375, "height": 800})
    tab.page.emulate_media(color_scheme="dark")
    tab.get_button(f"Run {MARKUP}").click()
    assert_accessible(tab, "The eval failed")
    expect(get_row(tab, "refund-window")).to_contain_text("Not run")
    tab.main.get_by_role("button", name="model-graded").click()
    expect(tab.get_field("Response text")).to_have_text(MARKUP)
    expect(tab.dialog.get_by_role("listitem")).to_contain_text("Model-graded")
    assert_accessible(tab, f"Reason: It promises {MARKUP}")
    expect(tab.page.locator("main img, dialog img")).to_have_count(0)
    tab.page.close()


def test_progress_is_shown_until_the_eval_is_canceled(open_editor, endpoint):
    test_ended = threading.Event()

    def respond_except_for_billing(system_prompt, task):
        if "invoices" in system_prompt:
            test_ended.wait(60)
        return respond_with_prompt(system_prompt, task)

    endpoint.respond = respond_except_for_billing
    tab = open_editor("agents/base/evals")
    try:
        tab.get_button("Run all").click()
        tab.expect_text("3 of 4 cases")
        expect(get_row(tab, "refund-window").get_by_text("Waiting…")).to_have_count(1)
        expect(tab.get_button("Run all")).to_be_disabled()
        tab.get_button("Cancel").click()
        tab.expect_text("The eval was canceled after 3 of 4 cases.")
        expect(tab.get_button("Run all")).to_be_enabled()
    finally:
        test_ended.set()
    tab.page.close()


def test_form_adds_renames_and_deletes_a_case(open_editor, agents):
    write_file(agents / "sales.eval.yaml", "# A comment.\n")
    tab = open_editor("agents/sales/evals")
    tab.get_button("Add a case").click()
    tab.get_field("Id").fill("refund-window")
    tab.get_field("Task").fill("Quote: a price\nin # dollars")
    tab.get_field("Assertion 1 value").fill("1.50")
    tab.get_button("Add assertion").click()
    tab.get_field("Assertion 2 name").select_option("not_json_schema")
    tab.get_field("Assertion 2 value").fill("{")
    tab.get_button("Save case").click()
    assert_accessible(tab, "not_json_schema is not JSON")
    tab.get_field("Assertion 2 value").fill('{"type": "object"}')
    tab.get_button("Save case").click()
    tab.expect_text("already exists in")

    tab.page.reload()
    tab.get_button("Add a case").click()
    tab.expect_text("Your unsaved changes were recovered")
    tab.get_field("Id").fill("price")
    tab.get_button("Save case").click()
    tab.get_button("price").click()
    tab.get_field("Id").fill("quote")
    tab.get_button("Save case").click()
    tab.get_button("quote").click()
    assertions = [{"contains": "1.50"}, {"not_json_schema": {"type": "object"}}]
    assert read_cases(agents, "sales") == [
        {"id": "quote", "task": "Quote: a price\nin # dollars", "expect": assertions}
    ]
    saved_text = (agents / "sales.eval.yaml").read_text()
    assert "# A comment." in saved_text

    tab.get_button("Delete case").click()
    expect(tab.get_button("quote")).to_have_count(0)
    tab.get_button("Undo").click()
    expect(tab.get_button("quote")).to_be_visible()
    assert (agents / "sales.eval.yaml").read_text() == saved_text
    tab.page.close()


def test_concurrent_change_is_replaced_only_after_a_warning(open_editor, agents):
    path = agents / "base.eval.yaml"
    tab = open_editor("agents/base/evals")
    tab.get_button("refund-window").click()
    tab.get_field("Task").fill("Local task")
    write_file(path, path.read_text().replace("30", "31"))
    tab.get_button("Save case").click()
    tab.expect_text("changed elsewhere")
    assert read_cases(agents, "base")[0]["expect"] == [{"contains": 31}]
    tab.get_button("Cancel").click()

    tab.get_button("Edit as YAML").click()
    tab.get_field("YAML").fill("# Local text\n")
    write_file(path, "# Remote text\n")
    tab.get_button("Save file").click()
    expect(tab.get_field("The saved file")).to_contain_text("# Remote text")
    tab.get_button("Replace it with mine").click()
    tab.get_button("Save file").click()
    tab.expect_text("Saved the eval file")
    tab.expect_text("No cases yet")
    assert path.read_text() == "# Local text\n"
    write_file(path, "cases: [\n")
    tab.expect_text(re.compile(r"base\.eval\.yaml:\d"))
    tab.page.close()


def test_inherited_skipped_and_required_cases_are_marked(open_editor, agents):
    cases = [{"id": id, "task": "Task", "expect": [{"contains": "30"}]} for id in ("optional", "mandatory")]
    cases[1]["required"] = True
    write_file(agents / "base.eval.yaml", json.dumps({"cases": cases}))
    write_file(agents / "billing.eval.yaml", "skip: {optional: It handles only invoices.}\n")
    tab = open_editor("agents/support/evals")
    expect(get_row(tab, "mandatory").locator(".badge")).to_have_text(["Inherited from base", "Required"])
    expect(get_row(tab, "optional").locator("td").last).to_have_text("SkippedBy billing: It handles only invoices.")
    tab.get_button("mandatory").click()
    expect(tab.get_field("Task")).not_to_be_editable()
    tab.get_button("Close").click()
    tab.get_button("optional").click()
    tab.expect_text("Saving redefines it for support")
    tab.get_field("Assertion 1 value").fill("customers")
    tab.get_button("Save case").click()
    expect(get_row(tab, "optional")).not_to_contain_text("Inherited from")
    assert read_cases(agents, "support")[0]["expect"] == [{"contains": "customers"}]
    tab.page.close()


def test_run_is_saved_as_a_case_with_its_variables(open_editor, agents):
    write_file(agents / "shop.md", make_profile_text("You work at {{shop}}.", required_variables="[shop]"))
    tab = open_editor("agents/shop/try")
    tab.get_field("Task").fill("Where do you work?")
    tab.get_field("Value of shop").fill("Acme")
    tab.get_button("Run").click()
    tab.get_button("Save as a case").click()
    expect(tab.get_field("Result of the run")).to_contain_text("You work at Acme.")
    tab.get_field("Assertion 1 value").fill("Acme")
    tab.get_button("Save case").click()
    tab.get_button("Open Evals").click()
    tab.get_button("Run all").click()
    expect(get_badges(tab, "where-do-you-work")).to_have_text(["Passed"])
    assert read_cases(agents, "shop")[0]["variables"] == {"shop": "Acme"}
    tab.page.close()


def test_reader_sees_pages_of_descendants_and_cannot_run(open_editor, agents, home):
    for number in range(20):
        write_file(agents / f"shop-{number:02}.md", make_profile_text(extends="sales"))
    tab = open_editor("agents/sales/evals", token=create_token(home, "visitor", ["read"]))
    tab.expect_text("Running an eval needs the run scope")
    for name in ("Run all", "Run refund-window", "Add a case"):
        expect(tab.get_button(name)).to_have_count(0)
    tab.expect_text("8 of 21 profiles")
    tab.get_button("Next profiles").click()
    expect(tab.main.get_by_role("columnheader").last).to_have_text("shop-14")
    tab.get_field("Filter profiles").fill("-19")
    expect(tab.main.get_by_role("columnheader")).to_have_text(["Case", "shop-19"])
    tab.get_button("refund-window").click()
    expect(tab.get_field("Task")).not_to_be_editable()
    tab.page.close()


def test_options_reach_the_model_and_an_outage_is_not_judged(open_editor, endpoint, agents):
    endpoint.respond = lambda system_prompt, task: 400 if "invoices" in system_prompt else system_prompt
    write_file(agents / "billing.eval.yaml", (agents / "base.eval.yaml").read_text())
    tab = open_editor("agents/support/evals")
    tab.main.get_by_text("Options").click()
    tab.get_field("Models").fill("small, large")
    tab.get_field("Samples of each case").fill("0")
    tab.get_button("Run all").click()
    tab.expect_text("Not started. Samples of each case")
    tab.get_field("Samples of each case").fill("2")
    tab.expect_text("Options · small, large · 2 samples")
    tab.get_button("Run all").click()
    tab.expect_text("could not be judged")
    expect(tab.main.get_by_role("button", name="2 of 2 passed")).to_contain_text(["small", "large"])
    assert {request["model"] for request in endpoint.requests} == {"small", "large"}
    tab.get_field("Not passing").check()
    expect(get_badges(tab, "refund-window").filter(has_text="Not judged")).to_have_count(2)
    expect(tab.main.get_by_role("columnheader")).to_have_count(2)
    tab.get_field("All").check()
    expect(get_row(tab, "refund-window")).to_contain_text("Redefined by billing")
    tab.page.close()
