"""Inputs that take a fraction of a second in linear time, and minutes in quadratic time."""

import signal

import pytest

from directory.editor.prompt_preview import render_markdown
from directory.harness.auth_errors import get_auth_subcode
from directory.policy.safe_regex import compile_pattern
from directory.tools.mcp_names import qualify_opencode_name

REPEAT_COUNT = 60_000
CPU_TIMEOUT_SECONDS = 10

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a CPU timer")


@pytest.fixture(autouse=True)
def limit_cpu_time():
    """Interrupt a test that would otherwise hang. The timeout counts CPU time, so load does not trigger it."""
    previous_handler = signal.signal(signal.SIGVTALRM, lambda *_: pytest.fail("CPU timeout"))
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_TIMEOUT_SECONDS)
    yield
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    signal.signal(signal.SIGVTALRM, previous_handler)


def test_unterminated_sets_are_rejected():
    with pytest.raises(ValueError, match="unterminated character set"):
        compile_pattern("[a" * REPEAT_COUNT)


def test_login_hint_is_found_after_a_long_word():
    assert get_auth_subcode("authenticat" * REPEAT_COUNT + " authentication failed") == "auth_required"


def test_long_invalid_name_is_not_an_mcp_tool():
    name = "a_" * REPEAT_COUNT + "!"
    assert qualify_opencode_name(name) == name


def test_deeply_nested_brackets_stay_text():
    brackets = "[" * 2000 + "a" + "]" * 2000
    assert render_markdown(brackets) == f"<p>{brackets}</p>\n"


def test_inline_nesting_limit_keeps_links_and_deep_lists():
    items = "".join(f"{'  ' * depth}- item\n" for depth in range(20))
    html = render_markdown(f"{items}{'  ' * 20}- **[a [b] *c*][target]**\n\n[target]: https://example.com\n")
    assert '<strong><a href="https://example.com"' in html
    assert ">a [b] <em>c</em></a>" in html
