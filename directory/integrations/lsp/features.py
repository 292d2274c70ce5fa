"""The handlers of the Language Server Protocol's notifications and requests."""

from collections.abc import Iterator
from contextlib import contextmanager

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from directory.backends.cached_file import CachedFile
from directory.backends.layers import Layer
from directory.backends.resource_kinds import AGENTS
from directory.errors import DirectoryError, InvalidInputError
from directory.integrations.lsp.server import DirectoryLanguageServer
from directory.integrations.lsp.stdio import run_on_stdio
from directory.language import completion, hover, navigation, quick_fixes, rename
from directory.language.context import FileContext
from directory.language.outline import Location, TextEdit, read_outline
from directory.language.problems import find_problems

SHOW_PROMPT_COMMAND = "directory.showPrompt"

_COMPLETION_KINDS = {
    "key": types.CompletionItemKind.Property,
    "profile": types.CompletionItemKind.Class,
    "fragment": types.CompletionItemKind.File,
    "skill": types.CompletionItemKind.Module,
    "tool": types.CompletionItemKind.Function,
    "variable": types.CompletionItemKind.Variable,
}


def serve_stdio(layers: list[Layer], is_single_project: bool) -> None:
    """Serve one editor on standard input and output.

    `layers` are the root directories from which the default project's profiles are read. With `is_single_project`, no
    other project is loaded.
    """
    server = DirectoryLanguageServer(layers, is_single_project)
    action_kinds = [types.CodeActionKind.QuickFix, types.CodeActionKind.SourceFixAll, types.CodeActionKind.Source]
    server.feature(types.INITIALIZED)(start_session)
    server.feature(types.SHUTDOWN)(stop_session)
    server.feature(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)(handle_workspace_change)
    server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)(poll_watched_files)
    server.feature(types.TEXT_DOCUMENT_DID_OPEN)(open_document)
    server.feature(types.TEXT_DOCUMENT_DID_CHANGE)(handle_document_change)
    server.feature(types.TEXT_DOCUMENT_DID_SAVE)(save_document)
    server.feature(types.TEXT_DOCUMENT_DID_CLOSE)(close_document)
    server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(trigger_characters=list("{[>")))(
        list_completions
    )
    server.feature(types.TEXT_DOCUMENT_DEFINITION)(find_definitions)
    server.feature(types.TEXT_DOCUMENT_REFERENCES)(find_references)
    server.feature(types.TEXT_DOCUMENT_HOVER)(describe_position)
    server.feature(types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions(action_kinds))(list_code_actions)
    server.feature(types.TEXT_DOCUMENT_PREPARE_RENAME)(prepare_rename)
    server.feature(types.TEXT_DOCUMENT_RENAME)(rename_symbol)
    server.command(SHOW_PROMPT_COMMAND)(show_prompt)
    run_on_stdio(server)


# pygls passes the server to a handler whose first parameter is named `ls`.


def start_session(ls: DirectoryLanguageServer, params: types.InitializedParams) -> None:
    ls.update_workspace_directories()
    ls.start_background_task()


def stop_session(ls: DirectoryLanguageServer, params: None) -> None:
    ls.stop_background_task()


def handle_workspace_change(ls: DirectoryLanguageServer, params: types.DidChangeWorkspaceFoldersParams) -> None:
    ls.update_workspace_directories()


def poll_watched_files(ls: DirectoryLanguageServer, params: types.DidChangeWatchedFilesParams) -> None:
    ls.request_poll()


def open_document(ls: DirectoryLanguageServer, params: types.DidOpenTextDocumentParams) -> None:
    ls.update_document(params.text_document.uri)


def handle_document_change(ls: DirectoryLanguageServer, params: types.DidChangeTextDocumentParams) -> None:
    ls.update_document(params.text_document.uri)


def save_document(ls: DirectoryLanguageServer, params: types.DidSaveTextDocumentParams) -> None:
    # This handler must exist, because Neovim reports the new name of a renamed buffer only to a server that handles
    # `didSave`.
    ls.request_poll()


def close_document(ls: DirectoryLanguageServer, params: types.DidCloseTextDocumentParams) -> None:
    ls.close_document(params.text_document.uri)


def list_completions(ls: DirectoryLanguageServer, params: types.CompletionParams) -> types.CompletionList | None:
    context = _find_context(ls, params.text_document)
    if context is None:
        return None
    converter = ls.create_converter(context.outline)
    completions = completion.list_completions(context, converter.get_offset(params.position))
    items = [
        types.CompletionItem(
            label=item.label,
            kind=_COMPLETION_KINDS.get(item.kind, types.CompletionItemKind.Reference),
            detail=item.description or None,
            text_edit=converter.build_edit(item.edit),
        )
        for item in completions.items
    ]
    return types.CompletionList(is_incomplete=completions.is_truncated, items=items)


def find_definitions(ls: DirectoryLanguageServer, params: types.DefinitionParams) -> list[types.Location] | None:
    context = _find_context(ls, params.text_document)
    if context is None:
        return None
    offset = ls.create_converter(context.outline).get_offset(params.position)
    symbol = context.outline.find_symbol(offset)
    # Wait for the full index, because a descendant that is not indexed yet may declare the variable.
    if symbol and symbol.kind == "variable" and not context.project.is_indexed:
        context = _find_context(ls, params.text_document, index_project=True) or context
    return _build_locations(ls, navigation.find_definitions(context, offset))


def find_references(ls: DirectoryLanguageServer, params: types.ReferenceParams) -> list[types.Location] | None:
    context = _find_context(ls, params.text_document, index_project=True)
    if context is None:
        return None
    offset = ls.create_converter(context.outline).get_offset(params.position)
    return _build_locations(ls, navigation.find_references(context, offset, params.context.include_declaration))


def describe_position(ls: DirectoryLanguageServer, params: types.HoverParams) -> types.Hover | None:
    context = _find_context(ls, params.text_document)
    if context is None:
        return None
    converter = ls.create_converter(context.outline)
    with _translate_errors():
        description = hover.describe_position(context, converter.get_offset(params.position))
    if description is None:
        return None
    span, markdown = description
    return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, markdown), converter.build_range(span))


def list_code_actions(ls: DirectoryLanguageServer, params: types.CodeActionParams) -> list[types.CodeAction] | None:
    context = _find_context(ls, params.text_document)
    if context is None:
        return None
    converter = ls.create_converter(context.outline)
    actions = []
    for problem in find_problems(context.project, context.file):
        diagnostic = converter.build_diagnostic(problem)
        if diagnostic.range.start.line > params.range.end.line or diagnostic.range.end.line < params.range.start.line:
            continue
        for index, fix in enumerate(quick_fixes.list_quick_fixes(context, problem)):
            edit = _build_workspace_edit(ls, {context.file: [fix.edit]}, {})
            kind = types.CodeActionKind.QuickFix
            actions.append(types.CodeAction(fix.title, kind, [diagnostic], is_preferred=index == 0, edit=edit))
    requested_kinds = params.context.only
    quoting_fix = quick_fixes.make_quoting_fix(context) if requested_kinds else None
    if quoting_fix:
        edit = _build_workspace_edit(ls, {context.file: [quoting_fix.edit]}, {})
        actions.append(types.CodeAction(quoting_fix.title, types.CodeActionKind.SourceFixAll, edit=edit))
    if context.file.kind is AGENTS:
        command = types.Command("Show the resolved prompt", SHOW_PROMPT_COMMAND, arguments=[params.text_document.uri])
        actions.append(types.CodeAction(command.title, types.CodeActionKind.Source, command=command))
    if requested_kinds:
        return [action for action in actions if action.kind and action.kind.startswith(tuple(requested_kinds))]
    return actions


def prepare_rename(
    ls: DirectoryLanguageServer, params: types.PrepareRenameParams
) -> types.PrepareRenamePlaceholder | None:
    context = _find_context(ls, params.text_document)
    if context is None:
        return None
    converter = ls.create_converter(context.outline)
    with _translate_errors():
        span, current_name = rename.find_rename_target(context, converter.get_offset(params.position))
    return types.PrepareRenamePlaceholder(converter.build_range(span), current_name)


def rename_symbol(ls: DirectoryLanguageServer, params: types.RenameParams) -> types.WorkspaceEdit | None:
    context = _find_context(ls, params.text_document, index_project=True)
    if context is None:
        return None
    offset = ls.create_converter(context.outline).get_offset(params.position)
    with _translate_errors():
        plan = rename.plan_rename(context, offset, params.new_name)
        return _build_workspace_edit(ls, plan.edits_by_file, plan.new_paths_by_file)


def show_prompt(ls: DirectoryLanguageServer, *arguments: object) -> str:
    """Return the resolved prompt of the URI in the first argument, or of the current document.

    The prompt is also shown as a message, unless the second argument is `{"show": false}`.
    """
    uri = str(arguments[0]) if arguments else ls.last_uri
    with _translate_errors():
        context = ls.find_context(uri)
        if context is None:
            raise InvalidInputError(f"{SHOW_PROMPT_COMMAND} needs the URI of a profile, got {uri!r}.")
        prompt = hover.render_prompt(context)
    if arguments[1:2] != ({"show": False},):
        ls.window_show_message(types.ShowMessageParams(types.MessageType.Info, prompt))
    return prompt


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except DirectoryError as error:
        raise JsonRpcException(error.message, types.LSPErrorCodes.RequestFailed) from None


def _find_context(
    server: DirectoryLanguageServer, document: types.TextDocumentIdentifier, *, index_project: bool = False
) -> FileContext | None:
    with _translate_errors():
        return server.find_context(document.uri, index_project=index_project)


def _build_locations(server: DirectoryLanguageServer, locations: list[Location]) -> list[types.Location]:
    return [
        types.Location(server.get_uri(file.path), server.create_converter(read_outline(file)).build_range(span))
        for file, span in locations
    ]


def _build_workspace_edit(
    server: DirectoryLanguageServer,
    edits_by_file: dict[CachedFile, list[TextEdit]],
    new_paths_by_file: dict[CachedFile, str],
) -> types.WorkspaceEdit:
    """Return a workspace edit that applies `edits_by_file`, and then the file renames in `new_paths_by_file`.

    Raise `InvalidInputError` if `new_paths_by_file` is not empty and the editor cannot rename files.
    """
    workspace_capabilities = server.client_capabilities.workspace or types.WorkspaceClientCapabilities()
    capabilities = workspace_capabilities.workspace_edit or types.WorkspaceEditClientCapabilities()
    if new_paths_by_file and types.ResourceOperationKind.Rename not in (capabilities.resource_operations or ()):
        raise InvalidInputError(
            "this editor cannot rename a file for a language server.", hint="use `directory rename`."
        )
    edits_by_uri = {}
    changes: list[types.TextDocumentEdit | types.RenameFile] = []
    for file, file_edits in edits_by_file.items():
        uri = server.get_uri(file.path)
        converter = server.create_converter(read_outline(file))
        edits_by_uri[uri] = [converter.build_edit(edit) for edit in sorted(file_edits)]
        document = types.OptionalVersionedTextDocumentIdentifier(uri, server.get_version(file.path))
        changes.append(types.TextDocumentEdit(document, edits_by_uri[uri]))
    for file, new_path in new_paths_by_file.items():
        old_uri = server.get_uri(file.path)
        new_file_name = server.get_uri(new_path).rpartition("/")[2]
        changes.append(types.RenameFile(old_uri, f"{old_uri.rpartition('/')[0]}/{new_file_name}"))
    if new_paths_by_file or capabilities.document_changes:
        return types.WorkspaceEdit(document_changes=changes)
    return types.WorkspaceEdit(changes=edits_by_uri)
