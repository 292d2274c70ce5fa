from itertools import islice

from tests.helpers import make_profile_text, write_file


def read_event_summaries(events, count):
    summaries = []
    for event in islice(events, count):
        kind = event.event.split("::")[1]
        summaries.append((kind, event.op, event.name, event.change, event.affected))
    return summaries


def test_each_write_emits_one_event_in_order_after_list_cursor(profiles):
    cursor = profiles.list().cursor
    profiles.create("a", make_profile_text())
    profiles.create("b", make_profile_text(extends="a"))
    profiles.patch("a", body="New")
    profiles.update("iii", make_profile_text())
    profiles.delete("iii")
    profiles.delete("a")
    assert read_event_summaries(profiles.watch(cursor, timeout=0.7), 10) == [
        ("agents", "create", "a", "created", []),
        ("agents", "create", "b", "created", []),
        ("agents", "update", "a", "updated", ["b"]),
        ("agents", "update", "iii", "updated", []),
        ("agents", "delete", "iii", "updated", []),
        ("agents", "delete", "a", "deleted", ["b"]),
    ]


def test_external_write_emits_one_event_with_descendants(profiles, agents):
    write_file(agents / "a.md", make_profile_text())
    write_file(agents / "b.md", make_profile_text(extends="a"))
    write_file(agents / "c.md", make_profile_text(extends="b"))
    events = profiles.watch(timeout=20)
    write_file(agents / "b.md", make_profile_text(extends="a"))  # Identical bytes emit no event.
    write_file(agents / "a.md", make_profile_text("New"))
    assert read_event_summaries(events, 1) == [("agents", "external", "a", "updated", ["b", "c"])]
    profiles.create("last", make_profile_text())
    assert next(events).name == "last"


def test_fragment_update_emits_events_for_including_profiles(profiles, root, agents):
    write_file(root / "prompts/style.md", "Old")
    write_file(agents / "a.md", make_profile_text(include="style"))
    write_file(agents / "b.md", make_profile_text(extends="a"))
    events = profiles.watch(profiles.list().cursor, timeout=20)
    profiles.update_system_prompt("style", "New")
    assert read_event_summaries(events, 2) == [
        ("system-prompts", "update", "style", "updated", ["a", "b"]),
        ("agents", "update", "a", "updated", ["b"]),
    ]


def test_new_skill_emits_event_and_leaves_unknown_skills(profiles, root, agents):
    write_file(agents / "a.md", make_profile_text(skills="pdf"))
    events = profiles.watch(timeout=20)
    assert profiles.get("a").unknown_skills == ["pdf"]
    write_file(root / "skills/pdf/SKILL.md", "How to")
    assert read_event_summaries(events, 1) == [
        ("skills", "external", "pdf/index", "created", ["a", "iii", "iii-minimal"])
    ]
    assert profiles.get("a").unknown_skills == []


def test_cursor_from_other_process_yields_reset(profiles):
    events = profiles.watch("0123456789ab-7", timeout=20)
    reset = next(events)
    assert reset.event == "reset"
    assert reset.cursor == profiles.list().cursor
    profiles.create("a", make_profile_text())
    assert next(events).name == "a"
