"""The static files of the browser-based editor, which are served without a token."""

import hashlib
import os
from pathlib import Path

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import PathLike, StaticFiles
from starlette.types import Scope

from directory.filesystem.paths import get_package_data_path
from directory.server.responses import DEFAULT_HEADERS

# The media types are listed here, because `mimetypes` reads the Windows registry, which can map `.js` to a type that
# browsers do not execute.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_SECURITY_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "worker-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "referrer-policy": "no-referrer",
}


class EditorFiles(StaticFiles):
    """Adds the security headers, and derives each ETag from the file's content, so that replicas agree on it."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        scope["operation"] = "editor"
        return await super().get_response(path, scope)

    async def get_index_page(self, request: Request) -> Response:
        return await self.get_response("index.html", request.scope)

    def file_response(
        self, full_path: PathLike, stat_result: os.stat_result, scope: Scope, status_code: int = 200
    ) -> Response:
        path = Path(full_path)
        if path.suffix not in _MEDIA_TYPES:
            raise HTTPException(404)
        content_hash = hashlib.sha256(path.read_bytes()).hexdigest()[:16]
        headers = {"etag": f'"{content_hash}"', **DEFAULT_HEADERS, **_SECURITY_HEADERS}
        if self.is_not_modified(Headers(headers), Headers(scope=scope)):
            return Response(status_code=304, headers={"vary": "Accept-Encoding", **headers})
        return FileResponse(path, status_code, headers, _MEDIA_TYPES[path.suffix], stat_result=stat_result)


def build_editor_routes() -> list[BaseRoute]:
    files = EditorFiles(directory=get_package_data_path("ui"))
    middleware = [Middleware(GZipMiddleware)]
    return [Route("/", files.get_index_page, middleware=middleware), Mount("/ui", files, middleware=middleware)]
