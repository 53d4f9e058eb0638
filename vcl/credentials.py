"""Passwords and tokens in URLs. They are set aside on the way in, and put back only to connect.

So every URL that vcl holds, prints or stores is free of them.
"""

import os
import re
import sys
from collections.abc import Iterable

VARIABLE = "VCL_CREDENTIALS"
"""URLs with their passwords or tokens, separated by spaces."""

_SCHEME = r"[a-z][a-z0-9+]*://"
# It ends where a quotation does, or where the next of a list begins.
_URL = re.compile(
    rf"""\b{_SCHEME}(?:[^\s/"]*@)?(?:(?!,["']?{_SCHEME})[^\s"'<>\\])*""", re.IGNORECASE
)
# A user's name may be an email address, and a password may hold a slash, as S3's secret keys do.
# A port, then a path with an @, is not one.
_USER = re.compile(r"(?<=://)([^/:?]*)(:(?!\d+(?:/|$)).*?)?@(?=[^/@]*(?:/|$))")
_SECRET_PARAMETER = re.compile(r"token|key|sig|secret|passw|credential|auth|^x-(amz|goog)-", re.I)

_given: dict[str, None] = {}
_from_stores: dict[str, None] = {}


def redact(text: str) -> str:
    """The text, with the secrets taken out of each URL in it."""
    return _URL.sub(lambda found: _public(found[0]), text)


def set_aside(text: str, *, stored: bool = False) -> str:
    """`redact`, keeping the secrets for this process. `stored` ones come from an old store."""
    if "://" not in text:
        return text  # As most markers are, of which a table may read thousands.
    for url in _URL.findall(text):
        if url == _public(url):
            continue
        if not stored and url not in known_credentials():
            print(
                f"The password or token for {_public(url)} is not kept. Later commands take it "
                f"from ${VARIABLE}: set that to the whole URL.",
                file=sys.stderr,
            )
        (_from_stores if stored else _given)[url] = None
    return redact(text)


def with_credentials(url: str) -> str:
    """The URL to connect to. A password serves its whole server, and a token its own URL."""
    for known in known_credentials():
        if _public(known) == url:
            return known
        if (user := _USER.search(known)) and _server(_public(known)) == _server(url):
            return _USER.sub("", url, count=1).replace("://", f"://{user[0]}", 1)
    return url


def known_credentials() -> tuple[str, ...]:
    return (*_given, *os.environ.get(VARIABLE, "").split(), *_from_stores)


def adopt_credentials(urls: Iterable[str]) -> None:
    """Take over another process's `known_credentials`."""
    _given.update(dict.fromkeys(urls))


def _public(url: str) -> str:
    if user := _USER.search(url):
        # On the web a lone user name is a token. Elsewhere it says whom to log in as.
        on_web = url.lower().startswith(("http", "s3:"))
        name = "" if on_web or not user[1] else f"{user[1]}@"
        url = url[: user.start()] + name + url[user.end() :]
    address, _, query = url.partition("?")
    parameters = query.split("&")
    kept = [it for it in parameters if not _SECRET_PARAMETER.search(it.rpartition("=")[0])]
    return url if kept == parameters else f"{address}?{'&'.join(kept)}".removesuffix("?")


def _server(url: str) -> list[str]:
    return url.split("/")[:3]
