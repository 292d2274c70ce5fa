"""The URL of the page for opening a pull request on a forge (a git host, such as GitHub or GitLab)."""

import re
from urllib.parse import quote, unquote

_PRINTED_URL_PATTERN = re.compile(r"^remote:\s+(https?://[^\s@]+)\s*$", re.MULTILINE)
_HTTP_URL_PATTERN = re.compile(r"(?P<scheme>https?)://(?:[^/]*@)?(?P<host>[^/]+)/(?P<path>[^?#]+)")
_SSH_URL_PATTERN = re.compile(r"(?:ssh|git)://(?:[^/]*@)?(?P<host>[^/:]+)(?::\d+)?/(?P<path>.+)")
_SCP_URL_PATTERN = re.compile(r"(?:[^/@]+@)?(?P<host>[^/:]{2,}):(?!//)/?(?P<path>.+)")


def find_pull_request_url(push_stderr: str, remote_url: str, base_branch: str, branch: str) -> str | None:
    """Return the URL that the forge printed when `branch` was pushed, or else derive it from `remote_url`.

    Return None for a remote that is a local path.
    """
    for url in _PRINTED_URL_PATTERN.findall(push_stderr):
        if branch in unquote(url) or re.search(r"/(pulls?|merge_requests|pull-requests)/\d+$", url):
            return str(url)
    match = (
        _HTTP_URL_PATTERN.fullmatch(remote_url)
        or _SSH_URL_PATTERN.fullmatch(remote_url)
        or _SCP_URL_PATTERN.fullmatch(remote_url)
    )
    if match is None:
        return None
    scheme = match.groupdict().get("scheme", "https")
    project_url = f"{scheme}://{match['host']}/{match['path'].rstrip('/').removesuffix('.git')}"
    if "gitlab" in match["host"]:
        query = (
            f"merge_request%5Bsource_branch%5D={quote(branch)}&merge_request%5Btarget_branch%5D={quote(base_branch)}"
        )
        return f"{project_url}/-/merge_requests/new?{query}"
    if match["host"] == "bitbucket.org":
        return f"{project_url}/pull-requests/new?source={quote(branch)}&dest={quote(base_branch)}"
    return f"{project_url}/compare/{quote(base_branch)}...{quote(branch)}"
