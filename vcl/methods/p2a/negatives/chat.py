"""A client for the chat completions API of any OpenAI-compatible server."""

import json
import math
import os
import re
import time
from collections.abc import Sequence
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError, URLError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from vcl.errors import InputError, notify

# Not OPENAI_API_KEY: many shells hold one, and it would go to whichever server --url names.
KEY_VARIABLE = "VCL_API_KEY"
PAUSES: Sequence[float] = (1, 2, 4, 8, 16)
_LONGEST_PAUSE = 120.0
_MAX_REPLY_BYTES = 2**22

Message = dict[str, str]


class _TransientError(Exception):
    """A failure that the same request may not meet later."""

    def __init__(self, reason: str, retry_after: float = 0.0) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class _NoRedirects(HTTPRedirectHandler):
    """urllib would send the key on to wherever a redirect leads."""

    def redirect_request(self, *args: Any, **kwargs: Any) -> None:
        return None


class ChatClient:
    """Asks one model. An endpoint that cannot be used raises `InputError`."""

    def __init__(self, url: str, model: str, timeout: float) -> None:
        self.model = model
        self._url = _completions_url(url)
        self._shown_url = self._url.partition("?")[0]
        self._timeout = timeout
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        # http.client would refuse such a header too, but by quoting it.
        if not re.fullmatch(r"[!-~]*", self._key):
            raise InputError(f"{KEY_VARIABLE} holds a space, line break or non-ASCII character.")

    def ask(self, messages: Sequence[Message]) -> str:
        """The text of the model's reply."""
        body = json.dumps({"model": self.model, "messages": messages}).encode()
        pauses = iter(PAUSES)
        while True:
            try:
                return self._read_content(self._post(body))
            except _TransientError as error:
                if (pause := next(pauses, None)) is None:
                    raise self._unusable(
                        f"failed {len(PAUSES) + 1} times in a row ({error}). "
                        "Repeat the command to resume."
                    ) from None
                pause = min(max(pause, error.retry_after), _LONGEST_PAUSE)
                notify(f"Trying again in {pause:g} s ({self._redact(str(error))}).")
                time.sleep(pause)

    def _post(self, body: bytes) -> bytes:
        headers = {"Content-Type": "application/json", "User-Agent": "vcl"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        request = Request(self._url, body, headers)
        try:
            try:
                with build_opener(_NoRedirects).open(request, timeout=self._timeout) as response:
                    reply = response.read(_MAX_REPLY_BYTES)
                    if response.length and len(reply) < _MAX_REPLY_BYTES:
                        raise _TransientError("the reply was cut off")
                    return reply
            except HTTPError as error:
                with error:
                    raise self._explain_status(error) from None
        except (OSError, HTTPException) as error:
            raise self._explain_failure(error) from None

    def _explain_status(self, error: HTTPError) -> Exception:
        status = f"HTTP {error.code}: {self._excerpt(error.read(_MAX_REPLY_BYTES)) or error.reason}"
        if error.code in (408, 429) or error.code >= 500:
            return _TransientError(status, _seconds(error.headers.get("Retry-After", "")))
        if error.code < 400:
            return self._unusable(
                f"redirects to {error.headers.get('Location')}. Redirects are not followed, so "
                "that the key goes nowhere else. If you trust that address, pass it as --url."
            )
        if error.code in (401, 403):
            advice = f"Check {KEY_VARIABLE}." if self._key else f"Set {KEY_VARIABLE} to your key."
        else:
            advice = "Check --model, and --url, which usually ends in /v1."
        return self._unusable(f"refused the request ({status}). {advice}")

    def _explain_failure(self, error: Exception) -> Exception:
        cause = error.reason if isinstance(error, URLError) else error
        if isinstance(cause, TimeoutError):
            return _TransientError(f"no reply within --timeout {self._timeout:g}")
        if isinstance(cause, ConnectionResetError | BrokenPipeError | HTTPException):
            return _TransientError("the connection broke")
        return self._unusable(
            f"cannot be reached ({cause}). Check --url, and that the server runs."
        )

    def _read_content(self, reply: bytes) -> str:
        try:
            content = json.loads(reply)["choices"][0]["message"].get("content") or ""
            if isinstance(content, list):
                content = "".join(part.get("text", "") for part in content)
            return self._redact(content)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            raise self._unusable(
                f"did not answer with a chat completion ({self._excerpt(reply) or 'empty reply'}). "
                "Check --url, which usually ends in /v1."
            ) from None

    def _unusable(self, problem: str) -> InputError:
        return InputError(self._redact(f"{self._shown_url} {problem}"))

    def _excerpt(self, reply: bytes) -> str:
        return " ".join(self._redact(reply.decode(errors="replace")).split())[:200]

    def _redact(self, text: str) -> str:
        """Some servers quote the key back. A short one is a placeholder, and may be any word."""
        return text.replace(self._key, "***") if len(self._key) >= 8 else text


def _completions_url(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not re.fullmatch(r"[!-~]+", parts.geturl()):
        raise InputError("--url must be an HTTP address, such as http://localhost:8000/v1.")
    if "@" in parts.netloc:
        raise InputError(f"--url must not hold a user name or password. Set {KEY_VARIABLE}.")
    path = parts.path.rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
    return parts._replace(path=path, fragment="").geturl()


def _seconds(retry_after: str) -> float:
    try:
        seconds = float(retry_after)
    except ValueError:
        return 0.0
    return seconds if math.isfinite(seconds) else 0.0
