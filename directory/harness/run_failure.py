"""The exception that fails a run, and the limits and formatting for its messages."""

from directory.models.runs import ErrorCode

AUTH_REQUIRED = "auth_required"
COST_CAP_SUBCODE = "cost_cap"
MAX_RESULT_BYTES = 16 * 2**20
RESULT_TOO_LARGE_MESSAGE = f"The result is over the limit of {MAX_RESULT_BYTES >> 20} MiB."
MAX_EXCERPT_LENGTH = 2000
"""The maximum length of a program's or an endpoint's output that an error message quotes."""


class RunFailure(Exception):
    """Ends a run as `failed`. `subcode` refines `code`, and is `AUTH_REQUIRED`, `COST_CAP_SUBCODE` or None."""

    def __init__(self, code: ErrorCode, message: str, subcode: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.subcode = subcode


class ModelRefusalError(RunFailure):
    """The endpoint worked, and reported that the model refused the task."""


def make_agent_failure(message: str, subcode: str | None = None) -> RunFailure:
    """Return a failure with the code `agent_error`."""
    return RunFailure(ErrorCode.AGENT_ERROR, message, subcode)


def make_cost_cap_failure(max_cost_usd: float, reason: str) -> RunFailure:
    """Return the failure of a run that was stopped by its cost cap, `max_cost_usd`."""
    return make_agent_failure(
        f"Stopped by the cost cap of ${format_dollars(max_cost_usd)}: {reason}.", COST_CAP_SUBCODE
    )


def format_dollars(amount_usd: float) -> str:
    """Format `amount_usd` without an exponent, which both users and CLIs may misread."""
    return f"{amount_usd:.10f}".rstrip("0").rstrip(".")


def format_cost(amount_usd: float) -> str:
    """Format `amount_usd` for a message, with a dollar sign and at least two decimal places."""
    dollars, _, fraction = format_dollars(amount_usd).partition(".")
    return f"${dollars}.{fraction:0<2}"
