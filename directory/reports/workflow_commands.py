"""The workflow commands with which a GitHub Actions job annotates a line of a pull request."""

import os

from directory import config
from directory.text.formatting import escape_unprintable

_MESSAGE_ESCAPES = str.maketrans({"%": "%25"})
_PROPERTY_ESCAPES = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


def format_annotation(level: str, title: str, message: str, path: str | None = None, line: int | None = None) -> str:
    """Return the command for one annotation. `level` is `error`, `warning` or `notice`."""
    properties = {}
    if path:
        # GitHub expects a path relative to the repository, whatever the workflow step's working directory is.
        workspace = config.get_github_workspace()
        if workspace:
            path = os.path.relpath(os.path.abspath(path), os.path.realpath(workspace))
        properties["file"] = path.replace(os.sep, "/")
        properties["line"] = str(line or 1)
    properties["title"] = title
    encoded_properties = [
        f"{name}={escape_unprintable(value).translate(_PROPERTY_ESCAPES)}" for name, value in properties.items()
    ]
    return f"::{level} {','.join(encoded_properties)}::{escape_unprintable(message).translate(_MESSAGE_ESCAPES)}"
