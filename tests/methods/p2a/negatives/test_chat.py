import socket
import time
import traceback
from contextlib import nullcontext

import pytest

from tests.methods.p2a.negatives.chat_server import HANG_UP, SILENCE, ChatServer, Raw
from vcl.errors import InputError
from vcl.methods.p2a.negatives.chat import ChatClient

KEY = "sk-made-up-for-this-test"
HELLO = [{"role": "user", "content": "hello"}]


def ask(url, timeout=30):
    return ChatClient(url, "some-model", timeout).ask(HELLO)


@pytest.mark.parametrize(
    ("suffix", "path"),
    [
        ("", "/v1/chat/completions"),
        ("/", "/v1/chat/completions"),
        ("/chat/completions", "/v1/chat/completions"),
        ("?api-version=1", "/v1/chat/completions?api-version=1"),
    ],
)
def test_request(server, monkeypatch, suffix, path):
    monkeypatch.setenv("VCL_API_KEY", f"{KEY}\n")
    server.script = ["hi"]
    assert ask(server.url + suffix) == "hi"
    (request,) = server.requests
    assert request["path"] == path
    assert request["body"] == {"model": "some-model", "messages": HELLO}
    assert request["headers"]["Authorization"] == f"Bearer {KEY}"


def test_a_key_meant_for_another_service_is_not_sent(server, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Key: {KEY}")
    server.script = ["hi"]
    ask(server.url)
    assert "Authorization" not in server.requests[0]["headers"]
    assert KEY not in str(server.requests[0]["headers"])


@pytest.mark.parametrize(
    ("url", "allowed"),
    {
        "https://models.invalid/v1": True,
        "http://localhost:8000/v1": True,
        "http://[::1]:8000/v1": True,
        "http://models.invalid/v1": False,
        "http://localhost.invalid/v1": False,
        "http://127.0.0.1.invalid/v1": False,
    }.items(),
)
def test_a_key_needs_https_or_loopback(monkeypatch, url, allowed):
    """Nothing is asked, so nothing connects."""
    monkeypatch.setenv("VCL_API_KEY", KEY)
    with nullcontext() if allowed else pytest.raises(InputError, match="in the clear"):
        ChatClient(url, "some-model", 1)
    monkeypatch.delenv("VCL_API_KEY")
    ChatClient(url, "some-model", 1)


def test_a_key_for_loopback_does_not_go_through_a_proxy(server, monkeypatch):
    monkeypatch.setenv("VCL_API_KEY", KEY)
    monkeypatch.setenv("no_proxy", "")
    with ChatServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        server.script = ["hi"]
        assert (ask(server.url), proxy.requests) == ("hi", [])


def test_a_query_that_is_quoted_back_is_not_shown(server):
    server.script = [Raw(404, f"Cannot POST /v1/chat/completions?key={KEY}")]
    with pytest.raises(InputError, match="Cannot POST") as caught:
        ask(f"{server.url}?key={KEY}")
    assert KEY not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("content", "text"),
    [(None, ""), ([{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": "hi"}], "hi")],
)
def test_other_forms_of_content(server, content, text):
    server.script = [content]
    assert ask(server.url) == text


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        (Raw(429, "slow down"), "HTTP 429: slow down"),
        (Raw(500), "HTTP 500: Internal Server Error"),
        (Raw(503, "busy", {"Retry-After": "Fri, 01 Jan 2027 00:00:00 GMT"}), "HTTP 503: busy"),
        (Raw(200, '{"choi', {"Content-Length": 500}), "the connection broke"),
        (HANG_UP, "the connection broke"),
        (SILENCE, "no reply within --timeout 1"),
    ],
)
def test_transient_failures_are_retried(server, capsys, failure, reason):
    server.script = [failure, "hi"]
    assert ask(server.url, 1 if failure is SILENCE else 30) == "hi"
    assert capsys.readouterr().err == f"Trying again in 0 s ({reason}).\n"


def test_retry_after_is_obeyed(server):
    server.script = [Raw(429, headers={"Retry-After": "0.3"}), "hi"]
    start = time.monotonic()
    ask(server.url)
    assert time.monotonic() - start >= 0.3


def test_retries_end(server):
    server.script = [Raw(502)] * 9
    with pytest.raises(InputError, match=r"failed 4 times in a row \(HTTP 502.*resume"):
        ask(server.url)
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (Raw(401), "Set VCL_API_KEY"),
        (Raw(404, "no such model"), "HTTP 404: no such model.*Check --model"),
        (Raw(200, "<html>Sign in</html>"), "did not answer with a chat completion.*Sign in"),
        (Raw(200, '{"choices": []}'), "did not answer with a chat completion"),
    ],
)
def test_permanent_failures_stop_at_once(server, reply, message):
    server.script = [reply]
    with pytest.raises(InputError, match=message):
        ask(server.url)
    assert len(server.requests) == 1


@pytest.mark.usefixtures("server")
def test_a_server_that_is_not_running():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=r"cannot be reached.*Check --url"):
            ask(f"http://127.0.0.1:{reserved.getsockname()[1]}/v1")


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_redirects_are_not_followed(server, monkeypatch, status):
    monkeypatch.setenv("VCL_API_KEY", KEY)
    with ChatServer() as elsewhere:
        server.script = [Raw(status, headers={"Location": elsewhere.url})]
        with pytest.raises(InputError, match=f"redirects to {elsewhere.url}"):
            ask(server.url)
        assert elsewhere.requests == []


def test_a_key_that_is_quoted_back_is_never_shown(server, monkeypatch, capsys):
    monkeypatch.setenv("VCL_API_KEY", KEY)
    server.script = [f"you sent {KEY}", Raw(500, KEY), Raw(401, f"bad key {KEY}")]
    assert ask(server.url) == "you sent ***"
    with pytest.raises(InputError, match=r"bad key \*\*\*.*Check VCL_API_KEY") as caught:
        ask(server.url)
    assert capsys.readouterr().err == "Trying again in 0 s (HTTP 500: ***).\n"
    assert KEY not in "".join(traceback.format_exception(caught.value))


def test_a_malformed_key_is_refused_unquoted(server, monkeypatch):
    monkeypatch.setenv("VCL_API_KEY", f"{KEY}\nsecond line")
    with pytest.raises(InputError, match="line break") as caught:
        ask(server.url)
    assert KEY not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("localhost:8000/v1", "must be an HTTP address"),
        ("negatives.json", "must be an HTTP address"),
        ("http://localhost:port/v1", "must be an HTTP address"),
        ("http://localhost/my api", "must be an HTTP address"),
        ("http://me:secret@localhost/v1", "must not hold a user name or password"),
        ("http://localhost:1/secret@localhost/v1", "must not hold a user name or password"),
    ],
)
def test_bad_urls_are_refused_before_any_request(url, message):
    with pytest.raises(InputError, match=message):
        ChatClient(url, "some-model", 1)
