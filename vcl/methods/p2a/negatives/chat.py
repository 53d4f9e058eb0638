"""Asks a model through any OpenAI-compatible server, and explains its failures."""

import ipaddress
import json
import os
import re
import time
from collections.abc import Sequence
from typing import Any
from urllib.parse import SplitResult, parse_qsl, urlsplit

import openai

from vcl.environment import environment
from vcl.errors import InputError, notify

# Not OPENAI_API_KEY: many shells hold one, and it would go to whichever server --url names.
KEY_VARIABLE = "VCL_API_KEY"
PAUSES: Sequence[float] = (1, 2, 4, 8, 16)
_LONGEST_PAUSE = 120.0
_MAX_REPLY_BYTES = 2**22

Message = dict[str, str]


class ChatClient:
    """Asks one model. An endpoint that cannot be used raises `InputError`."""

    def __init__(self, url: str, model: str, timeout: float) -> None:
        self.model, self._timeout = model, timeout
        parts = _split(url)
        path = parts.path.rstrip("/").removesuffix("/chat/completions")
        self._url, self._query = f"{parts.scheme}://{parts.netloc}{path}", parse_qsl(parts.query)
        self._key, local = os.environ.get(KEY_VARIABLE, "").strip(), _is_loopback(parts)
        # The client would refuse such a header too, but by quoting it.
        if not re.fullmatch(r"[!-~]*", self._key):
            raise InputError(f"{KEY_VARIABLE} holds a space, line break or non-ASCII character.")
        if self._key and parts.scheme != "https" and not local:
            raise InputError(
                f"{KEY_VARIABLE} would travel to {parts.hostname} in the clear. Use https://, or "
                "an SSH tunnel to localhost. If the server needs no key, unset the variable."
            )
        # A redirect would take the key elsewhere, and so would a proxy for plain HTTP.
        transport = openai.DefaultHttpxClient(follow_redirects=False, trust_env=not local)
        with environment(**{name: None for name in os.environ if name.startswith("OPENAI_")}):
            self._client = openai.OpenAI(
                base_url=self._url,
                api_key=self._key or "omitted",
                default_query=dict(self._query),
                timeout=timeout,
                max_retries=0,  # Its own are silent, and also wait for a server that is not there.
                http_client=transport,
            )

    def ask(self, messages: Sequence[Any]) -> str:
        """The text of the model's reply."""
        headers = {} if self._key else {"Authorization": openai.omit}
        pauses = list(PAUSES)
        while True:
            try:
                reply = self._client.chat.completions.with_raw_response.create(
                    model=self.model, messages=messages, extra_headers=headers
                )
                return self._content_of(reply.content)
            except (openai.APIStatusError, openai.APIConnectionError) as error:
                reason, asked_pause = self._passing_cause(error)
            if not pauses:
                raise self._unusable(
                    f"failed {len(PAUSES) + 1} times in a row ({reason}). "
                    "Repeat the command to resume."
                )
            pause = min(max(pauses.pop(0), asked_pause), _LONGEST_PAUSE)
            notify(f"Trying again in {pause:g} s ({reason}).")
            time.sleep(pause)

    def _passing_cause(self, error: openai.APIError) -> tuple[str, float]:
        """With the seconds that the server asks for. Raises for a failure that will last."""
        if isinstance(error, openai.APITimeoutError):
            return f"no reply within --timeout {self._timeout:g}", 0
        if not isinstance(error, openai.APIStatusError):
            if type(cause := error.__cause__).__name__ not in ("ConnectError", "ProxyError"):
                return "the connection broke", 0
            advice = "Check --url, and that the server runs."
            raise self._unusable(f"cannot be reached ({cause}). {advice}") from None
        code, response = error.status_code, error.response
        status = f"HTTP {code}: {self._excerpt(response.content) or response.reason_phrase}"
        if code in (408, 429) or code >= 500:
            seconds = re.fullmatch(r"\d+(\.\d+)?", response.headers.get("Retry-After", ""))
            return status, float(seconds[0]) if seconds else 0
        if code < 400:
            raise self._unusable(
                f"redirects to {response.headers.get('Location')}. Redirects are not followed, so "
                "that the key goes nowhere else. If you trust that address, pass it as --url."
            ) from None
        if code in (401, 403):
            advice = f"Check {KEY_VARIABLE}." if self._key else f"Set {KEY_VARIABLE} to your key."
        else:
            advice = "Check --model, and --url, which usually ends in /v1."
        raise self._unusable(f"refused the request ({status}). {advice}") from None

    def _content_of(self, reply: bytes) -> str:
        try:
            content = json.loads(reply[:_MAX_REPLY_BYTES])["choices"][0]["message"].get("content")
            if isinstance(content, list):
                content = "".join(part.get("text", "") for part in content)
            return self._redact(content or "")
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise self._unusable(
                f"did not answer with a chat completion ({self._excerpt(reply) or 'empty reply'}). "
                "Check --url, which usually ends in /v1."
            ) from None

    def _unusable(self, problem: str) -> InputError:
        return InputError(self._redact(f"{self._url}/chat/completions {problem}"))

    def _excerpt(self, reply: bytes) -> str:
        text = self._redact(reply[:_MAX_REPLY_BYTES].decode(errors="replace"))
        for _, value in self._query:
            text = text.replace(value, "***") if len(value) >= 6 else text
        return " ".join(text.split())[:200]

    def _redact(self, text: str) -> str:
        """Some servers quote the key back. A short one is a placeholder, and may be any word."""
        return text.replace(self._key, "***") if len(self._key) >= 8 else text


def _split(url: str) -> SplitResult:
    if "@" in url:
        raise InputError(
            f"--url must not hold a user name or password, nor any @. Set {KEY_VARIABLE}."
        )
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not re.fullmatch(r"[!-~]+", parts.geturl()):
        raise InputError("--url must be an HTTP address, such as http://localhost:8000/v1.")
    return parts


def _is_loopback(url: SplitResult) -> bool:
    try:
        address = ipaddress.ip_address(url.hostname or "")
    except ValueError:
        return url.hostname == "localhost"
    # Servers print 0.0.0.0 as their address, and it leads to this machine.
    return address.is_loopback or address.is_unspecified
