"""The rules that depend only on one profile and on what it refers to. Only their results are cached.

Each rule here reads files only through a `RecordingView`, which records every lookup, so that `ResultCache` can tell
when a result is stale. A rule that compares several profiles belongs in `runner.py`, where it runs in every check.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

from directory.backends.cached_file import CachedFile
from directory.backends.layers import is_vendor_agents_directory
from directory.backends.resource_kinds import AGENTS, EVALS
from directory.lint.file_rules import check_warnings
from directory.lint.inheritance_rules import PolicyChecker, PolicyRule, check_references, find_profile_file
from directory.lint.prompt_rules import PromptHasher, VariableScanner, VariableUsage
from directory.lint.section_rules import HeadingRule, check_fragment_markers
from directory.lint.unicode_rules import check_file_characters
from directory.models.diagnostics import Diagnostic
from directory.store.recording_view import RecordingView, format_dependency_key
from directory.store.snapshot import Snapshot


class EvalRules(Protocol):
    """The rules for eval files, which contain the test cases of profiles.

    This is a protocol because `lint` must not import the higher-level package that implements these rules.
    """

    def check_files(self) -> Iterable[Diagnostic]:
        """Return the problems that the eval files have regardless of any profile."""

    def check_cases(self, id: str) -> tuple[list[Diagnostic], list[CachedFile]]:
        """Return the problems in the eval cases of the profile `id`, and the eval files that were read for it."""


class ProfileResult(NamedTuple):
    """The diagnostics of one successfully resolved profile, and the data that the multi-profile rules need."""

    chain: Sequence[str]
    """The ids of the ancestors and of the profile itself, root first."""
    dependencies: Sequence[str]
    """The `format_dependency_key` of each id and eval file that the rules looked up."""
    diagnostics: Sequence[Diagnostic]
    case_diagnostics: Sequence[Diagnostic]
    """The problems in eval files, which other profiles may report too."""
    variable_usage: VariableUsage | None
    prompt_hash: str | None
    skills: Sequence[str]
    """The resolved value of the `skills` key."""
    bundles: Sequence[str]
    """The installed Python distributions (bundles) that supply an ancestor, an included prompt or a listed skill."""


class ProfileChecker:
    """Runs the rules for single profiles of `snapshot`, and reuses intermediate results for common ancestors."""

    def __init__(self, snapshot: Snapshot, check_policies: PolicyChecker, eval_rules: EvalRules | None) -> None:
        self._snapshot = snapshot
        self._eval_rules = eval_rules
        self._policy_rule = PolicyRule(check_policies)
        self._heading_rule = HeadingRule()
        self._variable_scanner = VariableScanner()
        self._prompt_hasher = PromptHasher()
        self._has_bundles = any(layer.kind == "bundle" for layer in snapshot.layers)
        self._vendor_layer_kinds = {
            directory.layer.kind
            for directory in snapshot.list_directories(AGENTS)
            if directory.layer.writable and is_vendor_agents_directory(directory.path)
        }

    def check_profile(self, id: str) -> ProfileResult | None:
        """Return the result of the profile `id`, or None if its file is invalid or it has an inheritance error."""
        recording_view = RecordingView(self._snapshot)
        profile = recording_view.resolve(id)
        if profile is None or profile.error:
            return None
        file = find_profile_file(recording_view, id)
        is_vendor_directory = file.layer.kind in self._vendor_layer_kinds
        diagnostics = [
            *check_warnings(file, is_vendor_directory=is_vendor_directory, is_served=True),
            *check_file_characters(file),
            *self._policy_rule.check_profile(recording_view, profile),
            *check_references(recording_view, profile),
            *self._heading_rule.check_profile(recording_view, profile),
            *check_fragment_markers(recording_view, [profile]),
        ]
        variable_usage = self._variable_scanner.scan_profile(recording_view, profile)
        bundle_names = []
        if self._has_bundles:
            # Imported here, so that a project without bundles does not load `directory.sources`.
            from directory.sources.bundle_usage import find_bundles_used_by_profile

            bundle_names = sorted(find_bundles_used_by_profile(recording_view, profile))
        case_diagnostics, eval_files = self._eval_rules.check_cases(id) if self._eval_rules else ([], [])
        return ProfileResult(
            chain=profile.chain,
            dependencies=[
                *recording_view.dependencies,
                *(format_dependency_key(EVALS, file.path) for file in eval_files),
            ],
            diagnostics=diagnostics,
            case_diagnostics=case_diagnostics,
            variable_usage=variable_usage,
            prompt_hash=self._prompt_hasher.compute_hash(profile),
            skills=profile.settings.skills,
            bundles=bundle_names,
        )
