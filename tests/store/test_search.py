"""Full-text search of profiles."""

import pytest

from directory.errors import LimitError
from directory.store import event_log
from tests.helpers import make_profile_text, write_file


@pytest.fixture(autouse=True)
def create_profiles(agents):
    write_file(agents / "zebra.md", make_profile_text("Count stripes.", name="Striped one"))
    write_file(agents / "keeper.md", make_profile_text("Feed them.", description="Looks after each zebra"))
    write_file(agents / "a-guide.md", make_profile_text("Show the zebra, the zebra and the okapi."))
    write_file(agents / "zebra-vet.md", make_profile_text("Heal them. Write in C++.", name="Vétérinaire"))
    write_file(
        agents / "cleaner.md", make_profile_text("Sweep. Write in C.", description="代码审查专家, проверка кода")
    )


def search_ids(directory, query, **options):
    return [row.id for row in directory.list(query, **options).agents]


def test_id_ranks_above_description_above_body(directory):
    assert search_ids(directory, "zebra") == ["zebra", "zebra-vet", "keeper", "a-guide"]
    assert search_ids(directory, "zebra", limit=2) == ["zebra", "zebra-vet"]


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ("OKAPI", ["a-guide"]),
        ("oka", ["a-guide"]),
        ("okpai", ["a-guide"]),
        ("keper", ["keeper"]),
        ("keeeper", ["keeper"]),
        ("kaeper feed", ["keeper"]),
        ("veterinaire", ["zebra-vet"]),
        ("c++", ["zebra-vet"]),
        ("审查", ["cleaner"]),
        ("праверка", ["cleaner"]),
        ("zebra heal", ["zebra-vet"]),
        ("okapi heal", []),
        ("somebody qqqq okapi", ["a-guide"]),
        ("xylophone", []),
        ('"okapi*^', ["a-guide"]),
        ("okapi NOT", []),
        ("(*)\0\udc80", []),
    ],
)
def test_query_matches(directory, query, ids):
    assert search_ids(directory, query) == ids


def test_indexed_word_is_not_corrected(directory, agents):
    write_file(agents / "feel.md", make_profile_text())
    assert search_ids(directory, "feed") == ["keeper"]


@pytest.mark.parametrize("max_events", [1, 1000])
def test_index_follows_writes_and_external_edits(directory, agents, monkeypatch, max_events):
    monkeypatch.setattr(event_log, "MAX_EVENTS", max_events)
    assert search_ids(directory, "okapi") == ["a-guide"]
    write_file(agents / "a-guide.md", make_profile_text("Show the tapir."))
    directory.create("new", make_profile_text("An okapi."))
    directory.patch("keeper", set={"description": "Looks after the okapi"})
    directory.delete("zebra")
    assert search_ids(directory, "okapi") == ["keeper", "new"]
    assert search_ids(directory, "tapir") == ["a-guide"]
    assert search_ids(directory, "stripes") == []
    assert search_ids(directory, "stripes", deleted=True) == ["zebra"]


def test_pages_follow_the_ranking(directory):
    first_page = directory.list("zebra", limit=3)
    second_page = directory.list("zebra", limit=3, after=first_page.next)
    assert [row.id for row in first_page.agents + second_page.agents] == search_ids(directory, "zebra")
    assert second_page.next is None


def test_invalid_file_matches_by_id(directory, agents):
    write_file(agents / "broken-sample.md", "No header.")
    assert search_ids(directory, "sample") == ["broken-sample"]


def test_search_works_in_every_interface_and_at_a_ref(git, cli, server, directory, agents):
    git.commit()
    write_file(agents / "a-guide.md", make_profile_text("Show the tapir."))
    assert search_ids(directory, "okapi", ref="main") == ["a-guide"]
    assert [row["id"] for row in server.http.get("/v1/agents?q=tapri").json()["agents"]] == ["a-guide"]
    assert [line.split()[0] for line in cli("list", "tapir").stdout.splitlines()] == ["ID", "a-guide"]


def test_overlong_query_is_rejected(directory):
    with pytest.raises(LimitError):
        directory.list("word " * 1000)
