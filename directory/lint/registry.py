"""The id, category, default severity and summary of each rule of `directory check`.

The ids are public and must not change. In an id, `header` means frontmatter, `cut` means truncated, and `near-miss`
means misspelled. The glossary in docs/architecture.md defines the terms in the summaries.
"""

from directory.models.diagnostics import Severity
from directory.policy.rule_registry import IMPOSSIBLE_POLICY, INVALID_POLICY, UNKNOWN_POLICY_KEY
from directory.profile.chain_errors import BLOCKED_RULE
from directory.reports.view import Rule

_SUMMARIES: dict[tuple[str, Severity], dict[str, str]] = {
    ("file", "error"): {
        "not-utf8": "The file is not UTF-8.",
        "no-header": "The file has no frontmatter, or its frontmatter is not closed.",
        "text-above-header": "There is text above the frontmatter.",
        "bad-header": "The frontmatter cannot be read as YAML.",
        "repeated-key": "A key is set twice.",
        "bad-value": "A key has a value of the wrong type.",
        "conflict-markers": "The file contains an unfinished git merge, outside a code fence.",
        "unknown-limit": "A key or value looks like a restriction, and is not understood.",
        "read-raw": "An agent CLI reads this directory itself, and ignores `extends`, `include` and `variables`.",
        "over-limit": "The file, its frontmatter or the resolved prompt exceeds a size limit.",
        "unreadable": "The file cannot be read.",
        "not-a-file": "A symlink's target is not a Markdown file.",
        "contested-id": "Several files at the same depth have the same id.",
        "unreadable-folder": "A subdirectory that cannot be read may shadow any id, so lower layers are not served.",
        "skill-spec": "A SKILL.md violates the Agent Skills specification.",
        "broken-skill": "A skill exceeds a size limit, or contains an unreadable file or a symlink out of the skill.",
        "secret": "A key or token has been pasted into the file.",
    },
    ("chain", "error"): {
        "unknown-parent": "`extends` names no profile.",
        "unknown-include": "`include` names no system prompt, or removes one that is not inherited.",
        "invalid-include": "`include` names a file that is invalid or blocked.",
        "loop": "`extends` makes a loop.",
        "broken-ancestor": "An ancestor is broken, and its file is not among the arguments of `check FILE...`.",
        "too-many-hops": "The chain has more than 8 hops.",
        "no-skills-left": "`remove` leaves no skill, which would mean every skill.",
        "unknown-section": "A name under `sections` matches no heading.",
        "ambiguous-section": "A name under `sections` matches several headings.",
        "missing-section": "The body lacks a section that `sections` replaces or appends to.",
        "locked-section": "A profile changes a section that an ancestor locks, or a variable that it uses.",
        "conflicting-sections": "Two edits of one profile apply to the same text.",
        "needs-user-layer": "A project's profile depends on the user layer. A warning if a lower layer has that id.",
    },
    ("source", "error"): {
        "source-drift": "A file in `.agent-sources/` differs from the lock file.",
        "missing-source": "A locked file of a source is missing.",
        "stale-lock": "The manifest is invalid, or the lock file does not match it.",
        "bundle-drift": "The locked version of a bundle is not the installed one.",
        "weakening-shadow": "A shadow weakens a policy, a tool limit or a locked section of a source or bundle.",
    },
    ("source", "warning"): {
        "unlocked-bundle": "The project uses a bundle that the lock file lacks.",
    },
    ("file", "warning"): {
        "no-id": "A file, symlink or directory is not served.",
        "unread-skill": "A skill is in a directory from which no profile can get it.",
        "repeated-id": "A shallower file has this file's id.",
        "unquoted-value": "A value is not valid YAML, and was read as text.",
        "run-on-description": "The description continues over unindented lines.",
        "cut-by-comment": "A value is truncated by ` #`.",
        "cut-by-comma": "A value inside `{…}` is truncated by a comma.",
        "unused-anchor": "A value starts with `&`, so YAML drops its first word.",
        "key-in-body": "A key that belongs in the frontmatter is in the body or the description.",
        "prose-in-header": "Text at the top of a system prompt or a skill is read as frontmatter, and not served.",
        "profile-only-key": "A system prompt has a key, such as `tools`, that works only in a profile.",
        "near-miss-key": "An unknown key is one edit from a known one, or belongs under `policy`.",
        "missing-name": "The frontmatter has no `name`.",
        "bad-logo": "`logo` is not one emoji.",
        "unusable-value": "A display key has a value that cannot be used.",
        "empty-tools": "`tools` has no value, and so offers no tool.",
        "empty-key": "A key has no value, as when the lines below it have lost their indent.",
        "doubtful-tool": "A tool name is probably mistyped, such as `all` or `Raed`.",
        "empty-body": "The profile's prompt is empty.",
    },
    ("content", "warning"): {
        "invisible-unicode": "A prompt has invisible or bidirectional characters.",
        "unknown-skill": "`skills` names no skill.",
        "repeated-heading": "A child repeats an inherited heading, so the prompt has both sections.",
        "unlisted-fragment": "A `{{> name}}` names a fragment that `include` does not list, and is served as typed.",
        "near-miss-variable": "A `{{name}}` is one edit from a variable, and is served as typed.",
        "unused-variable": "No prompt of the profile or its descendants uses a variable.",
        "duplicate-profile": "Another profile has a copy of this prompt, and the same settings.",
    },
    ("eval", "error"): {
        "invalid-eval": "An eval file is not valid YAML, or has an invalid key, value or path.",
        "required-case": "A required case is skipped or redefined.",
        "unchecked-case": "A case has no assertion, and its profile has no policy.",
        "case-variable": "A case sets an undeclared variable, or omits a required one.",
    },
    ("eval", "warning"): {
        "unknown-skip": "`skip` names no inherited case.",
        "unused-eval-file": "No profile has the id of an eval file.",
    },
    ("release", "error"): {
        "damaged-release": "A step or snapshot that a label needs is missing or has been altered.",
        "label-hides-branch": "A label has the name of a branch.",
    },
    ("release", "warning"): {
        "concurrent-release": "Two clones changed one id of a label independently.",
    },
    ("content", "info"): {
        "duplicate-prompt": "Another profile has a copy of this prompt, with other settings.",
    },
}

RULES = {
    id: Rule(id, category, severity, summary)
    for (category, severity), summaries in _SUMMARIES.items()
    for id, summary in summaries.items()
} | {rule.id: rule for rule in (INVALID_POLICY, IMPOSSIBLE_POLICY, UNKNOWN_POLICY_KEY)}

INHERITED_FILE_ERRORS = ("invalid-parent", BLOCKED_RULE)
"""The rule ids of inheritance errors that come from an error inside one file.

Such an error is reported once, in that file, and not for each descendant.
"""
