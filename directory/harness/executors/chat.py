"""The `chat` executor: one request to an OpenAI-compatible chat endpoint.

An executor is a class that runs tasks. This executor's request defines no tools.
"""

import json
import math
import mimetypes
import re
import time
from base64 import b64encode
from contextlib import closing, nullcontext
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from directory import config
from directory.harness.attachments import decode_attachment, format_attachment
from directory.harness.executors.chat_completion import ChatCompletion, parse_completion
from directory.harness.http_session import HttpSession
from directory.harness.plugin import BlockingExecutor, CapabilityResult, TaskInput
from directory.harness.run_config import RunConfig
from directory.harness.run_failure import (
    AUTH_REQUIRED,
    MAX_EXCERPT_LENGTH,
    MAX_RESULT_BYTES,
    RESULT_TOO_LARGE_MESSAGE,
    ModelRefusalError,
    RunFailure,
    format_dollars,
    make_agent_failure,
    make_cost_cap_failure,
)
from directory.models.runs import Attachment, ErrorCode
from directory.network import is_loopback
from directory.profile.fields import normalize_key
from directory.text.retry_after import parse_retry_after

_CONFIG_KEYS = ("base_url", "api_key_env", "parameters")
# The tokenizer is unknown. Prose has about four bytes per token, so assuming three overestimates the prompt's cost.
_BYTES_PER_TOKEN = 3
# The upper bound on a token limit that is derived from a cost cap. Providers reject a limit above the model's maximum,
# and no endpoint reports that maximum.
_MAX_DERIVED_TOKEN_LIMIT = 16_384
_MIN_TOKEN_LIMIT = 256
_TOKEN_LIMIT_KEYS = ("max_tokens", "max_completion_tokens")
_TOKEN_LIMIT_ERROR = re.compile(r"max_(?:completion_|new_|output_)?tokens|context (?:length|window)", re.IGNORECASE)
_SAMPLING_PARAMETER_BY_NORMALIZED_KEY = {"temperature": "temperature", "topp": "top_p", "maxtokens": "max_tokens"}
_RETRY_STATUSES = frozenset({408, 429, 500, 502, 503, 504, 529})
_MAX_RETRIES = 4
_FIRST_RETRY_DELAY_SECONDS = 0.5


class _HttpResponse(NamedTuple):
    status: int
    retry_after: float | None
    content: bytes

    @property
    def text(self) -> str:
        return self.content.decode(errors="replace")


class ChatExecutor(BlockingExecutor):
    display_name = "Chat"

    def on_load(self) -> None:
        unknown_keys = sorted(self.context.config.keys() - set(_CONFIG_KEYS))
        if unknown_keys:
            raise ValueError(f"config.{unknown_keys[0]} is an unknown key; chat accepts {', '.join(_CONFIG_KEYS)}")

    def check_capability(self) -> CapabilityResult:
        if urlsplit(self._base_url).scheme in ("http", "https"):
            return CapabilityResult(available=True)
        reason = "no endpoint is set: set OPENAI_BASE_URL or config.base_url to a URL such as http://127.0.0.1:11434/v1"
        return CapabilityResult(available=False, reason=reason, error=ErrorCode.OFFLINE)

    def shortfalls(self, delivery: RunConfig) -> list[str]:
        if not delivery.offer.tools:
            return []
        return [f"offers the model no tools, so {', '.join(delivery.offer.tools)} will be unavailable"]

    def caps_cost(self, delivery: RunConfig) -> bool:
        return delivery.price is not None

    def execute(self, task: TaskInput) -> str:
        run_config = task.run.delivery
        start_time = time.monotonic()
        body = self._build_body(task)
        token_budget = _compute_output_token_budget(body, run_config)
        if token_budget is not None:
            token_limit_key = self._get_token_limit_key(body)
            body[token_limit_key] = min(token_budget, body.get(token_limit_key, _MAX_DERIVED_TOKEN_LIMIT))
        shared_session = task.run.http_session
        with nullcontext(shared_session) if shared_session else closing(HttpSession()) as session:
            completion = parse_completion(session.run(self._post_unless_stopped(session, body, task)))
        _record_completion(task, completion, latency_ms=(time.monotonic() - start_time) * 1000)
        token_limit = body.get(self._get_token_limit_key(body))
        max_cost_usd = run_config.request.max_cost_usd
        if completion.finish_reason == "length" and max_cost_usd and token_limit == token_budget:
            raise make_cost_cap_failure(max_cost_usd, f"the response was truncated at {token_limit} tokens")
        if completion.error and completion.is_refusal:
            raise ModelRefusalError(ErrorCode.AGENT_ERROR, completion.error)
        if completion.error:
            raise make_agent_failure(completion.error)
        return completion.text

    @property
    def _base_url(self) -> str:
        return str(self.context.config.get("base_url") or config.get_openai_base_url() or "").rstrip("/")

    @property
    def _api_key_variable(self) -> str:
        # OPENAI_API_KEY is the key for OPENAI_BASE_URL. An endpoint in `config.base_url` receives OPENAI_API_KEY only
        # if `config.api_key_env` names that variable.
        default = "" if "base_url" in self.context.config else "OPENAI_API_KEY"
        return str(self.context.config.get("api_key_env", default))

    @property
    def _api_key(self) -> str | None:
        return config.get_secret(self._api_key_variable)

    def _build_body(self, task: TaskInput) -> dict[str, Any]:
        run_config = task.run.delivery
        body = dict(self.context.config.get("parameters", {}))
        for key, value in _get_sampling_parameters(task.profile.extra).items():
            if key == "max_tokens":
                key = self._get_token_limit_key(body)
            body[key] = value
        if run_config.model:
            body["model"] = run_config.model
        if run_config.reasoning_effort:
            body["reasoning_effort"] = run_config.reasoning_effort
        body["messages"] = [
            {"role": "system", "content": task.system_prompt},
            {"role": "user", "content": _build_user_content(task)},
        ]
        return body

    def _get_token_limit_key(self, body: dict[str, Any]) -> str:
        """Return the key for the token limit in `body`.

        OpenAI requires `max_completion_tokens`, and Ollama accepts only `max_tokens`.
        """
        for key in _TOKEN_LIMIT_KEYS:
            if key in body:
                return key
        return "max_completion_tokens" if urlsplit(self._base_url).hostname == "api.openai.com" else "max_tokens"

    async def _post_unless_stopped(self, session: HttpSession, body: dict[str, Any], task: TaskInput) -> bytes:
        """Post `body`. If the run stops, close the connection, which makes the server stop generating."""
        import asyncio  # Imported lazily, because asyncio is slow to import.

        request_task = asyncio.create_task(self._post_with_retries(session, body, task))
        while not request_task.done() and not task.run.stopping.is_set():
            await asyncio.wait([request_task], timeout=0.05)
        if not request_task.done():
            request_task.cancel()
            await asyncio.wait([request_task])
            raise make_agent_failure("The request was stopped.")
        content = request_task.result()
        task.run.directory.stdout_file.write_bytes(content)
        return content

    async def _post_with_retries(self, session: HttpSession, body: dict[str, Any], task: TaskInput) -> bytes:
        """Post `body` until it succeeds. A token limit that the endpoint rejects is adjusted in place."""
        import asyncio

        deadline = time.monotonic() + (task.timeout or float("inf"))
        retry_count = 0
        while True:
            response = await self._post(session, body)
            if 200 <= response.status < 300:
                return response.content
            if self._adjust_token_limit(body, response):
                continue
            delay_seconds = response.retry_after
            if delay_seconds is None:
                delay_seconds = _FIRST_RETRY_DELAY_SECONDS * 2**retry_count
            can_retry = retry_count < _MAX_RETRIES and time.monotonic() + delay_seconds < deadline
            if response.status not in _RETRY_STATUSES or not can_retry:
                raise self._make_http_failure(response)
            retry_count += 1
            task.run.directory.append_event("text", f"HTTP {response.status}; retrying in {delay_seconds:.1f} s")
            task.run.retry_wait_seconds += delay_seconds
            await asyncio.sleep(delay_seconds)

    def _adjust_token_limit(self, body: dict[str, Any], response: _HttpResponse) -> bool:
        """Rename or halve the token limit in `body` if `response` rejects it, and return whether it changed."""
        token_limit_key = self._get_token_limit_key(body)
        token_limit = body.get(token_limit_key)
        if response.status not in (400, 422) or not isinstance(token_limit, int):
            return False
        if token_limit_key == "max_tokens" and re.search(r"[Uu]se \W?max_completion_tokens", response.text):
            body["max_completion_tokens"] = body.pop(token_limit_key)
            return True
        if _TOKEN_LIMIT_ERROR.search(response.text) and token_limit // 2 >= _MIN_TOKEN_LIMIT:
            body[token_limit_key] = token_limit // 2
            return True
        return False

    def _make_http_failure(self, response: _HttpResponse) -> RunFailure:
        text = response.text
        if self._api_key:
            text = text.replace(self._api_key, "<the key>")
        subcode = AUTH_REQUIRED if response.status in (401, 403) else None
        return make_agent_failure(f"HTTP {response.status}: {text[:MAX_EXCERPT_LENGTH]}", subcode)

    async def _post(self, session: HttpSession, body: dict[str, Any]) -> _HttpResponse:
        import httpx2  # Imported lazily: httpx2 is slow to import, and listing the harnesses loads this module.

        url = f"{self._base_url}/chat/completions"
        headers = {"Authorization": f"Bearer {self._api_key}"} if self._api_key else {}
        host = urlsplit(url).hostname or ""
        content = bytearray()
        client = session.get_client(use_proxy=not is_loopback(host), use_tls=urlsplit(url).scheme == "https")
        try:
            async with client.stream("POST", url, json=body, headers=headers) as response:
                async for chunk in response.aiter_bytes():
                    content += chunk
                    if len(content) > MAX_RESULT_BYTES:
                        raise make_agent_failure(RESULT_TOO_LARGE_MESSAGE)
        except httpx2.LocalProtocolError:  # Replace this error, because its message would include the API key.
            raise make_agent_failure(f"{self._api_key_variable} contains a line break.", AUTH_REQUIRED) from None
        except httpx2.TransportError as error:
            cause = str(error) or type(error).__name__
            raise RunFailure(ErrorCode.OFFLINE, f"{host} did not respond: {cause}") from None
        retry_after = parse_retry_after(response.headers.get("retry-after"))
        return _HttpResponse(response.status_code, retry_after, bytes(content))


def _build_user_content(task: TaskInput) -> str | list[dict[str, Any]]:
    """Return the user message's content: one string, or a list of parts if `task` has an image attached."""
    parts: list[dict[str, Any]] = [{"type": "text", "text": task.prompt}]
    parts += map(_build_attachment_part, task.run.delivery.request.attachments)
    if all(part["type"] == "text" for part in parts):
        return "\n\n".join(part["text"] for part in parts)
    return parts


def _build_attachment_part(attachment: Attachment) -> dict[str, Any]:
    text = decode_attachment(attachment)
    if text is not None:
        return {"type": "text", "text": format_attachment(attachment.name, text)}
    media_type = mimetypes.guess_type(attachment.name)[0] or ""
    if not media_type.startswith("image/"):
        message = f"chat can send UTF-8 text and images, and {attachment.name} is neither."
        raise RunFailure(ErrorCode.INVALID_REQUEST, message)
    data_url = f"data:{media_type};base64,{b64encode(attachment.content).decode()}"
    return {"type": "image_url", "image_url": {"url": data_url}}


def _get_sampling_parameters(extra: dict[str, Any]) -> dict[str, float]:
    """Return `temperature`, `top_p` and `max_tokens` from a profile's `extra`, under any of their aliases."""
    parameters = {}
    for key, value in extra.items():
        parameter_name = _SAMPLING_PARAMETER_BY_NORMALIZED_KEY.get(normalize_key(key))
        if parameter_name is None or value is None:
            continue
        try:
            number = float(str(value))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise RunFailure(ErrorCode.INVALID_REQUEST, f"The profile's {key} must be a number, got {value!r}.")
        parameters[parameter_name] = int(number) if parameter_name == "max_tokens" else number
    return parameters


def _compute_output_token_budget(body: dict[str, Any], run_config: RunConfig) -> int | None:
    """Return the number of output tokens that fit within the cost cap, or None if the cap implies no limit."""
    max_cost_usd = run_config.request.max_cost_usd
    price = run_config.price
    if max_cost_usd is None or price is None:
        return None
    prompt_bytes = len(json.dumps(body["messages"], ensure_ascii=False).encode())
    prompt_cost = price.compute_cost(input_tokens=prompt_bytes // _BYTES_PER_TOKEN, output_tokens=0)
    output_token_cost = price.compute_cost(input_tokens=0, output_tokens=1)
    if prompt_cost + output_token_cost > max_cost_usd:
        reason = f"the prompt alone would cost about ${format_dollars(prompt_cost)}, so it was not sent"
        raise make_cost_cap_failure(max_cost_usd, reason)
    if not price.output:
        return None
    return int((max_cost_usd - prompt_cost) / output_token_cost)


def _record_completion(task: TaskInput, completion: ChatCompletion, latency_ms: float) -> None:
    task.run.used(completion.input_tokens, completion.output_tokens)
    for call in completion.tool_calls:
        task.run.step("tool_call", tool_name=call.name, arguments=call.arguments)
    usage = task.run.usage.model_dump()
    task.run.step("model_response", text=completion.text, error=completion.error, latency_ms=latency_ms, **usage)
