"""Records of the imports and exports that the user has explicitly requested.

Each approval is an empty file in the user's state directory. Approvals are not stored in the export manifest, because
that file is committed, and a cloned repository could contain a fake approval.
"""

import hashlib
import os
from pathlib import Path
from typing import Literal

from directory.config import get_state_directory
from directory.filesystem.paths import StrPath

ApprovalKind = Literal["personal-export", "outside-source"]
"""`personal-export` permits writing a file from the user layer (the user's personal profiles).

`outside-source` permits replacing an imported file that is outside the repository.
"""


def record_approval(approval_kind: ApprovalKind, path: StrPath) -> None:
    marker_path = _get_marker_path(approval_kind, path)
    marker_path.parent.mkdir(parents=True, exist_ok=True)
    marker_path.touch()


def has_approval(approval_kind: ApprovalKind, path: StrPath) -> bool:
    return os.path.exists(_get_marker_path(approval_kind, path))


def _get_marker_path(approval_kind: ApprovalKind, path: StrPath) -> Path:
    path_hash = hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()
    return get_state_directory() / "approvals-v1" / approval_kind / path_hash
