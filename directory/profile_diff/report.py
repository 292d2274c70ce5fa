"""The report of `directory diff`, as text, JSON, or Markdown for a pull request."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal

from pydantic import Field

from directory.models.base import OmitIfEmpty, WireModel
from directory.profile_diff.compare import ProfileChange
from directory.reports.formatters import escape_markdown
from directory.reports.view import format_count
from directory.text.formatting import escape_unprintable, format_name_list

DiffFormat = Literal["text", "json", "markdown"]

_MAX_LISTED_IDS = 40
_MAX_MARKDOWN_LENGTH = 60_000  # GitHub accepts 65,536 characters in a comment.
_MAX_SUMMARY_LENGTH = 500


class ComparedRef(WireModel):
    """One side of a comparison. The working tree has neither a ref nor a commit."""

    ref: str | None
    commit: str | None


class DiffReport(WireModel):
    """How the resolved profiles differ. `affected` has the id of every profile that has or inherits a change."""

    schema_version: Literal["1"] = "1"
    before: ComparedRef
    after: ComparedRef
    affected: list[str]
    changes: list[ProfileChange]
    notes: OmitIfEmpty[list[str]] = Field(default_factory=list)
    """Messages about the inputs, such as bundles, that could not be compared."""

    @property
    def summary(self) -> str:
        ref_range = f"from {self.before.ref} to {self.after.ref or 'the working files'}"
        if not self.changes:
            return f"No agent changes {ref_range}."
        count_phrase = f"{format_count(len(self.changes), 'change')} in {format_count(len(self.affected), 'profile')}"
        attention_count = sum(change.attention for change in self.changes)
        if attention_count:
            return f"{count_phrase}, {ref_range}; {attention_count} to look at first."
        return f"{count_phrase}, {ref_range}."

    def render(self, format: DiffFormat = "text") -> str:
        """Return the report in `format`, with a final newline."""
        if format == "json":
            return self.model_dump_json(indent=2, ensure_ascii=True) + "\n"
        lines = _render_text(self) if format == "text" else _render_markdown(self)
        return "\n".join(lines) + "\n"


def _describe_descendants(change: ProfileChange) -> str:
    descendant_ids = format_name_list(change.reaches, _MAX_LISTED_IDS)
    return f"reaches {format_count(len(change.reaches), 'descendant')}: {descendant_ids}"


def _list_diff_lines(change: ProfileChange) -> list[str]:
    """Return the printable lines of the diff, without its two file headers."""
    return [escape_unprintable(line.expandtabs(4)) for line in change.diff.split("\n")[2:-1]]


def _render_text(report: DiffReport) -> Iterator[str]:
    yield from render_changes(report.changes)
    yield escape_unprintable(report.summary)
    yield from map(escape_unprintable, report.notes)


def render_changes(changes: Iterable[ProfileChange]) -> Iterator[str]:
    """Yield the lines that describe `changes` in the text format."""
    for change in changes:
        marker = "!" if change.attention else "*"
        prefix = f"{format_name_list(change.profiles, _MAX_LISTED_IDS)}: " if change.profiles else ""
        yield escape_unprintable(f"{marker} {prefix}{change.summary}")
        if change.reaches:
            yield f"    {_describe_descendants(change)}"
        for line in _list_diff_lines(change):
            yield f"    {line}".rstrip()


def _render_markdown(report: DiffReport) -> Iterator[str]:
    """Yield the lines of a pull request comment.

    Each change is a list item, followed by its diff. The space for the list items is reserved from
    `_MAX_MARKDOWN_LENGTH` first, so that a long diff cannot cause a later change to be omitted.
    """
    yield f"# What agents will get\n\n{escape_markdown(report.summary)}"
    for note in report.notes:
        yield f"\n{escape_markdown(note)}"
    remaining_length = _MAX_MARKDOWN_LENGTH
    list_items = []
    for change in report.changes:
        list_item = _render_list_item(change)
        if len(list_item) > remaining_length:
            break
        list_items.append(list_item)
        remaining_length -= len(list_item) + 1

    truncated_count = len(report.changes) - len(list_items)
    previous_heading = ""
    for change, list_item in zip(report.changes, list_items, strict=False):
        heading = "Look at these first" if change.attention else "Changes"
        if heading != previous_heading:
            yield f"\n## {heading}\n"
            previous_heading = heading
        yield list_item
        diff_block = _render_diff_block(change)
        if len(diff_block) > remaining_length:
            truncated_count += 1
        elif diff_block:
            remaining_length -= len(diff_block) + 1
            yield diff_block
    if truncated_count:
        count_phrase = format_count(truncated_count, "change")
        yield f"\nThis comment is too long to show all of {count_phrase}; `directory diff` shows the rest."


def _render_list_item(change: ProfileChange) -> str:
    summary = change.summary
    if len(summary) > _MAX_SUMMARY_LENGTH:
        summary = summary[:_MAX_SUMMARY_LENGTH] + "…"
    list_item = "- "
    if change.profiles:
        list_item += f"**{escape_markdown(format_name_list(change.profiles, _MAX_LISTED_IDS))}**: "
    list_item += escape_markdown(summary)
    if change.reaches:
        list_item += f"\n  - {escape_markdown(_describe_descendants(change))}"
    return list_item


def _render_diff_block(change: ProfileChange) -> str:
    diff_lines = _list_diff_lines(change)
    if not diff_lines:
        return ""
    longest_backtick_run = max(map(len, re.findall("`+", change.diff)), default=0)
    fence = "`" * max(3, longest_backtick_run + 1)
    lines = [f"{fence}diff", *diff_lines, fence]
    if change.kind in ("added", "repaired"):
        lines = ["<details><summary>Its own text</summary>", "", *lines, "", "</details>"]
    return "\n".join(f"  {line}".rstrip() for line in ["", *lines, ""])
