"""Choosing the profiles and the cases (each a task and its assertions) that an eval runs.

A comparison evaluates two versions of the project. The old version is a git ref or a label (a name, such as
`production`, for a set of released profiles). If the new version has an unsaved profile (a draft), the old version is
the saved files.
"""

from typing import TYPE_CHECKING

from directory.backends.resource_kinds import AGENTS
from directory.errors import DirectoryError, InvalidInputError, NotFoundError
from directory.evals.case_changes import CaseChangeCollector
from directory.evals.catalog import CaseSet
from directory.evals.options import EvalOptions
from directory.evals.plan import EvalPlan, PlannedProfile
from directory.models.evals import EvalProblem
from directory.profile.errors import ParseError
from directory.services import lookup, preview
from directory.services.eval_bisection import ProjectChanges
from directory.services.eval_snapshots import CapturedProfile, CapturedProject, build_profile_version, capture_project
from directory.services.workspace import Workspace
from directory.store.store import Store
from directory.text.formatting import quote_for_message

if TYPE_CHECKING:
    from directory.releases.label_view import LabelView
    from directory.releases.storage import ReleaseStorage

_NO_CASES = CaseSet({}, [], [])


def plan_eval(workspace: Workspace, store: Store, options: EvalOptions) -> EvalPlan:
    """Return the plan that evaluates `store`. If `options.against` or `options.draft` is set, plan a comparison."""
    if options.against is not None and options.draft:
        raise InvalidInputError("`against` and `draft` are mutually exclusive.")
    if options.bisect and options.against is None:
        raise InvalidInputError("`bisect` requires `against`.", hint="name the ref to compare with: --against main.")
    requested_ids = [lookup.validate_id(id) for id in options.agents]
    old_project = None
    draft_entry = None
    label_view = workspace.find_label(options.against)
    if label_view:
        if options.bisect:
            raise InvalidInputError("`bisect` requires a git ref, because a label has no files to revert to.")
        old_project = _capture_label(workspace.releases.storage, label_view)
    elif options.against is not None:
        old_project = capture_project(workspace.get_store(options.against))
    elif options.draft:
        id = lookup.validate_id(options.draft.id)
        draft_entry = preview.build_draft_entry(
            workspace, AGENTS, id, store.find_entry(AGENTS, id), options.draft.content
        )
        requested_ids = requested_ids or [id]
        old_project = capture_project(store)
    new_project = capture_project(store, draft_entry)
    if store.layers[0].label:
        new_project = _copy_working_tree_cases(new_project, capture_project(workspace.shared_store))
    for id in requested_ids:
        if id not in new_project.profiles:
            raise lookup.make_not_found_error(store, AGENTS, id)
    known_case_ids = {case_id for profile in new_project.profiles.values() for case_id in profile.case_set.cases}
    for case_id in options.cases:
        if case_id not in known_case_ids:
            raise NotFoundError(f"no valid eval file has the case {quote_for_message(case_id)}.", hint="check its id.")
    return _Planner(old_project, new_project, set(requested_ids), options, workspace.project_path).build_plan()


def _capture_label(storage: "ReleaseStorage", label_view: "LabelView") -> CapturedProject:
    """Return the stable (not canary) releases of `label_view`, each with the cases stored at its promotion."""
    from directory.services.release_cases import read_case_set  # Most evals do not need the release package.

    released_project = capture_project(label_view.stable_store)
    profiles = dict(released_project.profiles)
    case_sets_by_hash: dict[str, CaseSet] = {}
    for id, release in label_view.state.releases.items():
        case_hash = label_view.state.case_hashes.get(release.stable.snapshot)
        if case_hash:
            if case_hash not in case_sets_by_hash:
                case_sets_by_hash[case_hash] = read_case_set(storage, case_hash)
            profiles[id] = profiles[id]._replace(case_set=case_sets_by_hash[case_hash])
    return released_project._replace(profiles=profiles, has_eval_files=bool(case_sets_by_hash))


def _copy_working_tree_cases(released_project: CapturedProject, working_tree: CapturedProject) -> CapturedProject:
    """Return `released_project` with the cases from `working_tree`, because a label has no eval files."""
    profiles = dict(released_project.profiles)
    for id in profiles.keys() & working_tree.profiles.keys():
        profiles[id] = profiles[id]._replace(case_set=working_tree.profiles[id].case_set)
    return released_project._replace(profiles=profiles, has_eval_files=working_tree.has_eval_files)


class _Planner:
    """Builds the `EvalPlan` for `new_project`, compared with `old_project` unless that is None."""

    def __init__(
        self,
        old_project: CapturedProject | None,
        new_project: CapturedProject,
        requested_ids: set[str],
        options: EvalOptions,
        project_path: str,
    ) -> None:
        self._old_project = old_project
        self._new_project = new_project
        self._requested_ids = requested_ids
        self._options = options
        self._project_path = project_path
        self._old_ids = _match_profiles(old_project, new_project) if old_project else {}
        self._plan = EvalPlan(is_comparison=old_project is not None)
        self._change_collector = CaseChangeCollector()

    def build_plan(self) -> EvalPlan:
        plan = self._plan
        has_eval_files = self._new_project.has_eval_files or bool(
            self._old_project and self._old_project.has_eval_files
        )
        if has_eval_files:
            plan.problems += self._new_project.problems
            for new_profile in sorted(self._new_project.profiles.values(), key=lambda profile: profile.ancestry):
                old_id = self._old_ids.get(new_profile.entry.id)
                self._add_profile(
                    self._old_project.profiles[old_id] if self._old_project and old_id else None, new_profile
                )
        if self._old_project:
            self._add_deleted_profiles(self._old_project)
            plan.file_changes = ProjectChanges(self._old_project, self._new_project, self._old_ids, self._project_path)
        plan.case_changes = self._change_collector.changes

        has_error = any(problem.severity == "error" for problem in plan.problems)
        if self._options.against is None and not plan.profiles and not has_error:
            names = ", ".join(sorted(self._requested_ids))
            raise NotFoundError(
                f"there is no case to run{f' for {names}' if names else ''}.",
                hint="write cases in agents/ID.eval.yaml, beside the profile.",
            )
        return plan

    def _is_requested(self, profile: CapturedProfile | None) -> bool:
        """Return True if `profile` or one of its ancestors was requested.

        If no ids were requested, return True if the profile's file or one of its eval files is in the project or in the
        user's personal directory.
        """
        if profile is None:
            return False
        if self._requested_ids:
            return not self._requested_ids.isdisjoint(profile.ancestry)
        files = [profile.entry.file, *profile.case_set.files]
        return any(file.layer.kind in ("project", "user") for file in files)

    def _add_profile(self, old_profile: CapturedProfile | None, new_profile: CapturedProfile) -> None:
        id = new_profile.entry.id
        if not self._is_requested(new_profile) and not self._is_requested(old_profile):
            return
        old_cases = old_profile.case_set if old_profile else _NO_CASES
        if new_profile.error:
            # A file that does not parse may extend any profile, so it may inherit cases.
            may_have_cases = new_profile.case_set.files or isinstance(new_profile.entry.content.document, ParseError)
            if may_have_cases or old_cases.files or old_cases.cases:
                was_already_broken = (
                    old_profile and old_profile.error and old_profile.file_revisions == new_profile.file_revisions
                )
                self._add_error(id, new_profile.error, is_warning=bool(was_already_broken and self._options.against))
            return

        self._plan.problems += new_profile.case_set.problems
        if any(problem.severity == "error" for problem in new_profile.case_set.problems):
            return
        self._change_collector.compare_cases(id, old_cases, new_profile.case_set)
        cases = new_profile.case_set.active_cases
        if self._options.against is not None and old_profile and _is_unchanged(old_profile, new_profile):
            return
        if self._options.cases:
            cases = [resolved_case for resolved_case in cases if resolved_case.case.id in self._options.cases]
        if not cases:
            return
        try:
            new_version = build_profile_version(new_profile, self._project_path)
            old_version = None
            if self._old_project and old_profile and not old_profile.error:
                old_version = build_profile_version(old_profile, self._project_path)
        except DirectoryError as error:
            self._add_error(id, error)
            return
        self._plan.profiles.append(PlannedProfile(id, cases, new_version, old_version))

    def _add_error(self, id: str, error: DirectoryError, *, is_warning: bool = False) -> None:
        problem = EvalProblem(
            rule="invalid-profile", severity="warning" if is_warning else "error", message=error.message, profile=id
        )
        self._plan.problems.append(problem)

    def _add_deleted_profiles(self, old_project: CapturedProject) -> None:
        """Record as removed the cases that were defined by a profile of `old_project` that has been deleted."""
        matched_ids = set(self._old_ids.values())
        for id, old_profile in old_project.profiles.items():
            if id not in matched_ids and self._is_requested(old_profile):
                for resolved_case in old_profile.case_set.active_cases:
                    if resolved_case.profile == id:
                        self._change_collector.add_change(id, resolved_case, "removed")


def _is_unchanged(old_profile: CapturedProfile, new_profile: CapturedProfile) -> bool:
    """Return True if the prompt, the settings, the skills and the cases are the same on both sides."""
    old_cases = {resolved_case.case.id: resolved_case.case for resolved_case in old_profile.case_set.active_cases}
    new_cases = {resolved_case.case.id: resolved_case.case for resolved_case in new_profile.case_set.active_cases}
    return old_profile.digest == new_profile.digest and old_cases == new_cases


def _match_profiles(old_project: CapturedProject, new_project: CapturedProject) -> dict[str, str]:
    """Map the id of each profile in `new_project` to its id in `old_project`, omitting added profiles.

    A profile counts as renamed if its file or an eval file has the same revision as a file of exactly one deleted
    profile.
    """
    old_ids = {id: id for id in new_project.profiles if id in old_project.profiles}
    deleted_ids_by_revision: dict[str, list[str]] = {}
    for id in old_project.profiles.keys() - new_project.profiles.keys():
        for revision in old_project.profiles[id].file_revisions:
            deleted_ids_by_revision.setdefault(revision, []).append(id)
    for id in new_project.profiles.keys() - old_project.profiles.keys():
        revisions = new_project.profiles[id].file_revisions
        candidate_ids = {old_id for revision in revisions for old_id in deleted_ids_by_revision.get(revision, ())}
        if len(candidate_ids) == 1:
            old_ids[id] = candidate_ids.pop()
    return old_ids
