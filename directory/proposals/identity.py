"""The git author identity of a principal, the user or program that a token identifies."""

import re
import time

from directory.authorization import Principal
from directory.git.plumbing import Identity, Plumbing, parse_identity
from directory.models.proposals import ProposalAuthor

_FALLBACK_NAME = "Agent Directory"
_FALLBACK_DOMAIN = "agent-directory.invalid"


def get_git_date() -> str:
    """Return the current time in git's raw format."""
    return f"{int(time.time())} +0000"


def get_git_identity(git: Plumbing, principal: Principal) -> Identity:
    """Return the git identity of `principal`, with the current time.

    A principal that is neither a named token nor an OIDC login gets the identity in git's configuration.
    """
    if principal.is_named:
        # Git rejects a name that has only punctuation.
        name = principal.name if re.search(r"\w", principal.name) else f"user {principal.id}"
        email_local_part = re.sub(r"[^\w.-]", "-", principal.id, flags=re.ASCII)
        return Identity(name, principal.email or f"{email_local_part}@{_FALLBACK_DOMAIN}", get_git_date())
    output_lines = git.repository.try_run("-c", "user.useConfigOnly=true", "var", "GIT_AUTHOR_IDENT")
    if output_lines:
        return parse_identity(output_lines[0].encode(errors="replace").decode())._replace(date=get_git_date())
    return Identity(_FALLBACK_NAME, f"operator@{_FALLBACK_DOMAIN}", get_git_date())


def get_principal_id(principal: Principal) -> str:
    """Return the id under which `principal` owns proposals.

    In-process callers and callers with the server's write token share the id `operator`.
    """
    return "operator" if principal.kind in ("local", "writer") else principal.id


def build_author(git: Plumbing, principal: Principal) -> ProposalAuthor:
    identity = get_git_identity(git, principal)
    return ProposalAuthor(id=get_principal_id(principal), name=identity.name, email=identity.email)
