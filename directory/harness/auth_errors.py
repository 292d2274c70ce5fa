"""Detection of the messages with which programs report a missing or expired login."""

import re

from directory.harness.run_failure import AUTH_REQUIRED

_ERROR_MESSAGE_PATTERN = (
    r"\b401\b|unauthori[sz]ed|unauthenticated|not (logged|signed) in|/login\b|(log|sign) ?in (again|first|required)"
    r"|please (log|sign) ?in|authenticat\w{1,20}[ _](failed|error|required)|failed to authenticate|no authentication"
    r"|(invalid|incorrect|missing)[ _](x-)?api[ _-]?key|api[ _]?key (is )?(not valid|missing|invalid)"
    r"|set an auth method|(token|session|credentials) (has |have |is )?expired|ProviderAuthError"
)
# A valid result may discuss logins, so this pattern matches only output that is one short line and starts with the
# error message.
_WHOLE_OUTPUT_PATTERN = (
    r"(error:? *)?(you are )?(not (logged|signed) in|invalid api key|please (run /login|(log|sign) ?in( again| first)?)"
    r"|(login|authentication) (failed|required)|failed to authenticate|401 unauthorized|oauth token has expired)"
    r"( *[^\w\s].{0,200})?"
)


def get_auth_subcode(error_message: str) -> str | None:
    """Return `AUTH_REQUIRED` if `error_message` mentions an authentication failure, and otherwise None."""
    if re.search(_ERROR_MESSAGE_PATTERN, error_message, re.IGNORECASE):
        return AUTH_REQUIRED
    return None


def is_auth_error_output(output: str) -> bool:
    """Return True if all of `output` is an authentication error.

    A program whose stdout is its result may print such an error there.
    """
    return re.fullmatch(_WHOLE_OUTPUT_PATTERN, output.strip(), re.IGNORECASE) is not None
