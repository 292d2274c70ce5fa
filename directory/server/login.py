"""Single-use login links for `serve --open`.

A link is passed to the browser as a process argument, which all local users can read. The link therefore contains a
single-use code instead of the server's write token.
"""

import secrets
import time

from starlette.requests import Request
from starlette.responses import RedirectResponse

_CODE_LIFETIME_SECONDS = 120


class LoginCodes:
    """The unused login codes of one server. Each expires after `_CODE_LIFETIME_SECONDS`."""

    def __init__(self) -> None:
        self._url_and_deadline_by_code: dict[str, tuple[str, float]] = {}

    def create_path(self, target_url: str) -> str:
        """Return a path that redirects to `target_url` once."""
        code = secrets.token_urlsafe()
        self._url_and_deadline_by_code[code] = (target_url, time.monotonic() + _CODE_LIFETIME_SECONDS)
        return f"/open/{code}"

    async def redirect(self, request: Request) -> RedirectResponse:
        """Redirect to the code's target. An unknown, used or expired code opens the web editor without a token."""
        request.scope["operation"] = "editor"
        target_url, deadline = self._url_and_deadline_by_code.pop(request.path_params["code"], ("/", 0.0))
        if time.monotonic() >= deadline:
            target_url = "/"
        return RedirectResponse(target_url, 303, {"cache-control": "no-store"})
