"""Which responses the fast path caches."""

import pytest

from directory.server import cache_admission
from tests.helpers import make_profile_text, start_server, write_file


@pytest.mark.parametrize(("response_format", "suffix"), [("json", ""), ("text", "/prompt")])
def test_response_over_budget_is_cached_on_second_read(monkeypatch, directory, agents, response_format, suffix):
    monkeypatch.setattr(cache_admission, "_FIRST_READ_BUDGET_BYTES", 0)
    write_file(agents / "a.md", make_profile_text('A "quoted" \\ naïve\tline.\nAnother.'))
    directory.list()

    def is_cached():
        with directory.workspace.store.read_cached() as snapshot:
            return response_format in snapshot.get_profile("a").cache

    with start_server(directory) as server:
        first_response = server.http.get(f"/v1/agents/a{suffix}")
        assert not is_cached()
        second_response = server.http.get(f"/v1/agents/a{suffix}")
        assert is_cached()
    assert first_response.content == second_response.content
    assert first_response.headers["etag"] == second_response.headers["etag"]


def test_first_reads_are_admitted_up_to_budget(monkeypatch):
    monkeypatch.setattr(cache_admission, "_FIRST_READ_BUDGET_BYTES", 100)
    admission = cache_admission.CacheAdmission()
    assert [admission.admit_response(id, "json", 50) for id in "aabcc"] == [True, True, True, False, True]
