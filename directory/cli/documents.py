"""The commands that change a document, which is a profile or, under `directory prompts`, a system prompt."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, BinaryIO, NamedTuple

import click

from directory.cli.options import (
    CommandCallback,
    complete_id,
    json_option,
    parse_key_value_pairs,
    pass_directory,
    use_on_disk_index,
)
from directory.cli.output import print_inheritance_errors, print_json, print_stderr, print_warnings
from directory.cli.tables import print_table
from directory.errors import DirectoryError, InvalidInputError, LimitError
from directory.profile.errors import ParseError
from directory.profile.frontmatter.delimiters import decode_file
from directory.profile.frontmatter.editor import edit_document, parse_yaml_value
from directory.profile.size_limits import MAX_FILE_BYTES
from directory.services.documents import make_rejection_error
from directory.text.formatting import format_name_list

if TYPE_CHECKING:
    from directory.api import Directory

_id_argument = click.argument("id", shell_complete=complete_id)
_file_argument = click.argument("file", type=click.File("rb"), required=False)
_revision_option = click.option("--revision", metavar="REV", help="Fail unless the file is still at this revision.")


class DocumentMethods(NamedTuple):
    """The bound methods of a `Directory` or `Client` for one kind of document."""

    create: Callable[..., Any]
    update: Callable[..., Any]
    patch: Callable[..., Any]
    rename: Callable[..., Any]
    delete: Callable[..., Any]
    restore: Callable[..., Any]
    get_source: Callable[..., Any]
    get_history: Callable[..., Any]


def build_document_commands(
    noun: str, get_methods: Callable[[Directory], DocumentMethods], *, is_profile: bool
) -> list[click.Command]:
    """Return the commands create, update, edit, rename, delete, history and restore, with `noun` in their help."""

    def define_command(name: str, help_text: str) -> Callable[[CommandCallback], click.Command]:
        return lambda callback: click.command(name, help=help_text)(json_option(pass_directory(callback)))

    @define_command("create", f"Add a {noun} from FILE, from standard input (-), or in your editor.")
    @click.argument("id")
    @_file_argument
    @click.option("--extends", metavar="ID", hidden=not is_profile, shell_complete=complete_id, help="Its parent.")
    def create_document(
        directory: Directory, id: str, file: BinaryIO | None, extends: str | None, as_json: bool
    ) -> None:
        def save_text(text: str) -> Any:
            return get_methods(directory).create(id, text)

        use_on_disk_index(directory)
        text = None
        with _convert_parse_errors():
            initial_text = edit_document("---\n---\n", {"name": id}) if is_profile else ""
            # With --extends, read stdin only for an explicit `-`, because an enclosing shell loop may be reading stdin.
            if file or not (extends or sys.stdin.isatty()):
                text = read_document(file or sys.stdin.buffer)
            if extends:
                text = edit_document(text or initial_text, {"extends": extends})

        result = _edit_and_save(initial_text, save_text) if text is None else save_text(text)
        if result:
            _print_write_result("Created", id, result, as_json)
        else:
            print_stderr("Nothing was written.")
        if extends and not file:
            print_stderr(f"It has no text of its own. To add some, run: directory edit {id}")
            if not sys.stdin.isatty():
                print_stderr("note: with --extends, standard input is read only if FILE is -")

    @define_command("update", f"Replace a {noun}'s file with FILE or standard input (-), or change some of its keys.")
    @_id_argument
    @_file_argument
    @click.option(
        "--set",
        "assignments",
        metavar="K=V",
        multiple=True,
        callback=parse_key_value_pairs,
        help="Set a key. V may be [a, list].",
    )
    @click.option("--unset", "unset_keys", metavar="K", multiple=True, help="Remove a key.")
    @_revision_option
    def update_document(
        directory: Directory,
        id: str,
        file: BinaryIO | None,
        assignments: dict[str, str],
        unset_keys: tuple[str, ...],
        revision: str | None,
        as_json: bool,
    ) -> None:
        has_key_edits = bool(assignments or unset_keys)
        if not (file or has_key_edits) and sys.stdin.isatty():
            raise click.UsageError("Pass FILE, --set or --unset; or use edit.")
        use_on_disk_index(directory)
        methods = get_methods(directory)
        with _convert_parse_errors():
            values = {key: parse_yaml_value(key, text) for key, text in assignments.items()}
            if has_key_edits and not file:
                result = methods.patch(id, set=values, unset=unset_keys, revision=revision)
            else:
                text = read_document(file or sys.stdin.buffer)
                if not text and not file:
                    raise click.UsageError("Standard input is empty. Pass FILE, --set or --unset.")
                text = edit_document(text, values, unset_keys, requires_frontmatter=is_profile)
                result = methods.update(id, text, revision=revision)
        _print_write_result("Updated", id, result, as_json)

    @define_command(
        "edit", f"Open a {noun} in your editor. It is saved only if the file has not changed in the meantime."
    )
    @_id_argument
    def edit_interactively(directory: Directory, id: str, as_json: bool) -> None:
        # Reject an id with an `@REF` suffix before opening the editor. Such an id can be read, so the command would
        # otherwise fail only when it saves the user's edits.
        if "@" in id:
            raise click.UsageError("A label or a git ref cannot be edited. Remove the @REF suffix.")
        use_on_disk_index(directory)
        methods = get_methods(directory)
        current_file = methods.get_source(id)
        result = _edit_and_save(
            current_file.content, lambda text: methods.update(id, text, revision=current_file.revision)
        )
        if result:
            _print_write_result("Updated", id, result, as_json)
        else:
            print_stderr("No change.")

    @define_command("rename", f"Change a {noun}'s id, and update its history and all references to it.")
    @_id_argument
    @click.argument("new_id", metavar="NEW")
    def rename_document(directory: Directory, id: str, new_id: str, as_json: bool) -> None:
        result = get_methods(directory).rename(id, new_id)
        _print_write_result(f"Renamed {id} to", new_id, result, as_json)

    @define_command("delete", f"Delete a {noun}. History keeps its text.")
    @_id_argument
    @_revision_option
    @click.option("--force", is_flag=True, help="Delete it even if another file would take over an id that is in use.")
    def delete_document(directory: Directory, id: str, revision: str | None, force: bool, as_json: bool) -> None:
        result = get_methods(directory).delete(id, revision=revision, force=force)
        _print_write_result("Deleted", id, result, as_json)

    @define_command("history", f"List a {noun}'s earlier versions, newest first.")
    @_id_argument
    def list_versions(directory: Directory, id: str, as_json: bool) -> None:
        history = get_methods(directory).get_history(id)
        if as_json:
            print_json(history)
            return
        rows = []
        for version in history.versions:
            action = f"{version.op} ({version.principal})" if version.principal else version.op
            rows.append([version.revision, version.replaced_at, action, version.source.kind, str(version.bytes)])
        print_table(["REVISION", "REPLACED AT", "BY", "LAYER", "BYTES"], rows)

    @define_command("restore", f"Restore a version of a {noun} from its history.")
    @_id_argument
    @click.argument("revision")
    def restore_document(directory: Directory, id: str, revision: str, as_json: bool) -> None:
        result = get_methods(directory).restore(id, revision)
        _print_write_result("Restored", id, result, as_json)

    return [
        create_document,
        update_document,
        edit_interactively,
        rename_document,
        delete_document,
        list_versions,
        restore_document,
    ]


@contextmanager
def _convert_parse_errors() -> Iterator[None]:
    try:
        yield
    except ParseError as error:
        raise make_rejection_error(error) from None


def read_document(file: IO[bytes]) -> str:
    """Return the text of `file`. Raise a `DirectoryError` if it is too large or not UTF-8."""
    with _convert_parse_errors():
        return decode_file(file.read(MAX_FILE_BYTES + 1))


def _print_write_result(action: str, id: str, result: Any, as_json: bool) -> None:
    if as_json:
        print_json(result)
        return
    message = f"{action} {id} (revision {result.revision})."
    if result.affected:
        message += f" Also changes {format_name_list(result.affected, 10)}."
    print_stderr(message)
    print_warnings(id, getattr(result, "warnings", ()))
    inheritance_error = getattr(result, "inheritance_error", None)
    if inheritance_error:
        print_stderr(f"warning: {inheritance_error}")
    print_inheritance_errors(result.inheritance_errors)


def _edit_and_save(initial_text: str, save_text: Callable[[str], Any]) -> Any:
    """Open `initial_text` in the user's editor, and return the result of `save_text`, or None if nothing changed.

    If the save fails, the temporary file is kept.
    """
    with tempfile.NamedTemporaryFile(prefix="directory-", suffix=".md", delete=False) as file:
        file.write(initial_text.encode())
    draft_path = Path(file.name)
    try:
        while True:
            click.edit(filename=file.name)
            try:
                with draft_path.open("rb") as draft_file:
                    edited_text = read_document(draft_file)
                result = None if edited_text == initial_text else save_text(edited_text)
            except DirectoryError as error:
                is_fixable_by_editing = error.code in (InvalidInputError.code, LimitError.code)
                if not (is_fixable_by_editing and sys.stdin.isatty()):
                    raise
                print_stderr(error.message)
                click.confirm("Edit it again?", default=True, abort=True, err=True)
            else:
                draft_path.unlink()
                return result
    finally:
        if draft_path.exists():
            print_stderr(f"Your text is saved in {draft_path}")


def _get_profile_methods(directory: Directory) -> DocumentMethods:
    return DocumentMethods(
        create=directory.create,
        update=directory.update,
        patch=directory.patch,
        rename=directory.rename,
        delete=directory.delete,
        restore=directory.restore,
        get_source=directory.source,
        get_history=directory.history,
    )


create_profile, update_profile, edit_profile, rename_profile, delete_profile, list_profile_versions, restore_profile = (
    build_document_commands("profile", _get_profile_methods, is_profile=True)
)
