"""The resolver, the store and a live server agree with a naive model of section edits."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from directory.profile.parser import parse_profile
from directory.profile.prompt import assemble_prompt
from directory.profile.resolver import Resolver
from tests.helpers import make_http_client, write_file
from tests.profile.section_model import make_base, make_child, resolve_chain


def resolve_files(texts_by_id, id):
    def find_profile(profile_id, depth):
        return SimpleNamespace(label=profile_id, document=parse_profile(texts_by_id[profile_id]))

    resolved = Resolver(find_profile, lambda *_: None).resolve(id)
    return None if resolved.error else str(assemble_prompt(resolved.segments, {}))


def test_random_chains_agree_with_the_model():
    rng = random.Random(0)
    resolved_count = 0
    for _ in range(600):
        chain = [make_base(rng), *(make_child(rng) for _ in range(rng.randint(1, 3)))]
        texts = {f"p{index}": profile.render_file(index and f"p{index - 1}") for index, profile in enumerate(chain)}
        expected = resolve_chain(chain)
        assert resolve_files(texts, f"p{len(chain) - 1}") == expected, texts
        resolved_count += expected is not None
    assert 100 < resolved_count < 500


class ProfileTree:
    """A base and random descendants, as files and as models."""

    def __init__(self, rng, agents):
        self.chains = {"base": []}
        self.base = make_base(rng)
        write_file(agents / "base.md", self.base.render_file(None))
        for index in range(14):
            parent_id = rng.choice(["base", *self.chains])
            child = make_child(rng)
            self.chains[f"p{index}"] = [*self.chains[parent_id], child]
            write_file(agents / f"p{index}.md", child.render_file(parent_id))

    def get_prompts(self):
        return {id: resolve_chain([self.base, *chain]) for id, chain in self.chains.items()}

    def change_base(self, rng):
        """Replace the base, or reword one of its sections. Return its new file."""
        if rng.random() < 0.5:
            self.base = make_base(rng)
        else:
            rng.choice(self.base.body.list_paths())[-1].children.insert(0, f"Edit {rng.random()}.")
        return self.base.render_file(None)


def test_saves_of_a_base_report_exactly_the_changed_descendants(directory, agents):
    rng = random.Random(1)
    tree = ProfileTree(rng, agents)
    for _ in range(40):
        before = tree.get_prompts()
        old_keys = tree.base.sections
        content = tree.change_base(rng)
        after = tree.get_prompts()
        predicted_ids = directory.preview("base", content=content).affected
        affected_ids = directory.update("base", content).affected
        assert predicted_ids == affected_ids
        changed_ids = {id for id in after if before[id] != after[id]} - {"base"}
        assert changed_ids <= set(affected_ids)
        if old_keys == tree.base.sections:
            assert {id for id in affected_ids if after[id] is not None} <= changed_ids
        for id in rng.sample(list(after), 4):  # The others stay unread, and so are updated lazily.
            profile = directory.get(id)
            assert (None if profile.inheritance_error else profile.system_prompt) == after[id]


def test_reads_during_saves_of_a_base_agree_with_the_model(server, agents):
    rng = random.Random(2)
    tree = ProfileTree(rng, agents)
    versions = [tree.get_prompts()]
    saved_index = 0
    stopped = threading.Event()

    def read_prompts(seed):
        reader_rng = random.Random(seed)
        read_count = 0
        with make_http_client(server.url) as client:
            while not stopped.is_set():
                id = reader_rng.choice(list(tree.chains))
                first_index = saved_index
                response = client.get(f"/v1/agents/{id}/prompt")
                prompt = response.text if response.is_success else None
                assert response.is_success or response.json()["error"]["code"] == "D415"
                assert prompt in [version[id] or None for version in versions[first_index:]]
                read_count += 1
        return read_count

    with ThreadPoolExecutor() as executor:
        readers = [executor.submit(read_prompts, seed) for seed in range(2)]
        try:
            for _ in range(40):
                content = tree.change_base(rng)
                versions.append(tree.get_prompts())
                server.http.put("/v1/agents/base", json={"content": content}).raise_for_status()
                saved_index += 1
        finally:
            stopped.set()
    assert all(reader.result() > 0 for reader in readers)
