"""A minimal text editor that speaks the Language Server Protocol to a `directory lsp` process."""

import json
import queue
import subprocess
import threading
from pathlib import Path
from urllib.parse import unquote, urlparse

from tests.helpers import CLI_COMMAND

TIMEOUT_SECONDS = 60
CAPABILITIES = {"workspace": {"workspaceEdit": {"documentChanges": True, "resourceOperations": ["rename"]}}}


class ResponseError(Exception):
    pass


def get_path(uri):
    return Path(unquote(urlparse(uri).path))


def get_position(text, offset):
    """Return the UTF-16 position of `offset` in `text`."""
    lines = text[:offset].split("\n")
    return {"line": len(lines) - 1, "character": len(lines[-1].encode("utf-16-le")) // 2}


def get_offset(text, position):
    lines = text.split("\n")
    line_start = sum(len(line) + 1 for line in lines[: position["line"]])
    data = lines[position["line"]].encode("utf-16-le")
    return line_start + len(data[: position["character"] * 2].decode("utf-16-le"))


def get_range_text(text, range):
    return text[get_offset(text, range["start"]) : get_offset(text, range["end"])]


def apply_edits(text, edits):
    for edit in sorted(edits, key=lambda edit: get_offset(text, edit["range"]["start"]), reverse=True):
        start = get_offset(text, edit["range"]["start"])
        end = get_offset(text, edit["range"]["end"])
        text = text[:start] + edit["newText"] + text[end:]
    return text


class Editor:
    """The client. Files are named by their path relative to `root`."""

    def __init__(self, directory, *options, capabilities=CAPABILITIES):
        self.root = directory
        self.buffers = {}
        self.diagnostics = {}
        self.notifications = []
        self._request_count = 0
        self._version = 0
        self._messages = queue.Queue()
        self.process = subprocess.Popen(
            [*CLI_COMMAND, "lsp", *options], cwd=directory, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._reader = threading.Thread(target=self._read_messages)
        self._reader.start()
        self.request("initialize", {"processId": None, "rootUri": None, "capabilities": capabilities})
        self.notify("initialized", {})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.stdin.close()
            self._reader.join(TIMEOUT_SECONDS)
            has_exited = not self._reader.is_alive()
            if not has_exited:
                self.process.kill()
        assert has_exited, "the server did not exit at the end of its input"

    def _read_messages(self):
        for line in self.process.stdout:
            if line.startswith(b"Content-Length:"):
                length = int(line.partition(b":")[2])
            elif not line.strip():
                self._messages.put(json.loads(self.process.stdout.read(length)))

    def _send(self, message):
        data = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(data), data))
        self.process.stdin.flush()

    def receive_message(self):
        message = self._messages.get(timeout=TIMEOUT_SECONDS)
        if "method" in message:
            self.notifications.append(message)
        if message.get("method") == "textDocument/publishDiagnostics":
            self.diagnostics[get_path(message["params"]["uri"])] = message["params"]["diagnostics"]
        return message

    def notify(self, method, params):
        self._send({"method": method, "params": params})

    def request(self, method, params):
        self._request_count += 1
        self._send({"id": self._request_count, "method": method, "params": params})
        message = self.receive_message()
        while message.get("id") != self._request_count:
            message = self.receive_message()
        if "error" in message:
            raise ResponseError(message["error"]["message"])
        return message["result"]

    def change_root(self, root):
        """Make `root` the only workspace folder."""
        event = {"added": [{"uri": root.as_uri(), "name": ""}], "removed": [{"uri": self.root.as_uri(), "name": ""}]}
        self.notify("workspace/didChangeWorkspaceFolders", {"event": event})
        self.root = root

    def get_document(self, name):
        return {"uri": (self.root / name).as_uri()}

    def read_text(self, name):
        path = self.root / name
        return self.buffers[path] if path in self.buffers else path.read_bytes().decode("utf-8-sig")

    def set_text(self, name, text=None):
        """Open the file `name` if necessary, and replace its text without saving it."""
        text = self.read_text(name) if text is None else text
        self._version += 1
        document = {**self.get_document(name), "version": self._version}
        if self.root / name in self.buffers:
            self.notify("textDocument/didChange", {"textDocument": document, "contentChanges": [{"text": text}]})
        else:
            self.notify("textDocument/didOpen", {"textDocument": {**document, "languageId": "markdown", "text": text}})
        self.buffers[self.root / name] = text

    def close_buffer(self, name):
        del self.buffers[self.root / name]
        self.notify("textDocument/didClose", {"textDocument": self.get_document(name)})

    def request_at(self, method, name, marked_text, **params):
        """Send a request at the `|` in `marked_text`, which without that character must occur in the file `name`."""
        self.set_text(name)
        text = self.read_text(name)
        offset = text.index(marked_text.replace("|", "")) + marked_text.index("|")
        params |= {"textDocument": self.get_document(name), "position": get_position(text, offset)}
        return self.request(f"textDocument/{method}", params)

    def list_problems(self, name):
        """Return the rule and the marked text of each diagnostic that was last published for `name`."""
        diagnostics = self.diagnostics.get(self.root / name, [])
        return [(item["code"], get_range_text(self.read_text(name), item["range"])) for item in diagnostics]

    def wait_for_problems(self, name, expected):
        """Receive messages until `list_problems(name)` is `expected`."""
        try:
            while self.root / name not in self.diagnostics or self.list_problems(name) != expected:
                self.receive_message()
        except queue.Empty:
            raise AssertionError(f"{name} has {self.list_problems(name)}, expected {expected}") from None

    def synchronize(self):
        """Wait until the server has handled every message that was sent."""
        position = {"line": 0, "character": 0}
        self.request("textDocument/hover", {"textDocument": {"uri": "untitled:none"}, "position": position})

    def describe_locations(self, locations):
        """Return the file name and the text of each of `locations`."""
        descriptions = []
        for location in locations:
            name = get_path(location["uri"]).relative_to(self.root).as_posix()
            descriptions.append((name, get_range_text(self.read_text(name), location["range"])))
        return descriptions

    def save_workspace_edit(self, edit):
        """Apply `edit` to the files on the disk."""
        for change in edit["documentChanges"]:
            if change.get("kind") == "rename":
                get_path(change["oldUri"]).rename(get_path(change["newUri"]))
            else:
                path = get_path(change["textDocument"]["uri"])
                path.write_bytes(apply_edits(self.read_text(path), change["edits"]).encode())
