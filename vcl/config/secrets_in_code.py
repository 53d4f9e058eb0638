"""Finds a URL's password or token where it is spelled out in a program or a config."""

import re
from collections.abc import Iterator
from urllib.parse import parse_qsl

from vcl.errors import InputError
from vcl.urls import IN_PROSE, Url

_FILLED_IN_LATER = re.compile(r"""$|[{"']|<\w+>?$|\$(?:[{(]|[A-Z_]+$)|%[s(]""")
# Those of links to papers, videos and shared files. Any other may be a secret.
_PLAIN_PARAMETERS = {"id", "v", "t", "page", "tab", "usp", "dl", "download", "export", "raw"}


def lines_with_secrets(source: str, *, queries: bool) -> Iterator[int]:
    """Those of a program or a config that spell out a URL's password, or with `queries` a token."""
    for line, text in enumerate(source.split("\n"), 1):
        for url in map(Url.split, IN_PROSE.findall(text) if "://" in text else ()):
            values = [_password_in(url), *(_tokens_in(url) if queries else ())]
            if not all(map(_FILLED_IN_LATER.match, values)):
                yield line


def refuse_secrets_in(source: str, path: str) -> None:
    """Code is stored, sent and exported exactly as it ran, so nothing can be taken out of it."""
    for line in lines_with_secrets(source, queries=True):
        raise InputError(
            f"{path}:{line}: this URL has a password or a query, which would be stored with the "
            "code. Read that part from an environment variable, or leave it out."
        )


def _password_in(url: Url) -> str:
    if url.is_ambiguous:
        return str(url).partition("://")[2].rpartition("@")[0].partition(":")[2]
    name, colon, password = (url.user or "").partition(":")
    return password if colon or url.name else name


def _tokens_in(url: Url) -> list[str]:
    query, _, fragment = url.query.removeprefix("?").partition("#")
    parameters = parse_qsl(query, keep_blank_values=True) + parse_qsl(fragment)
    # A lone word may be a token. What starts with a sign is part of a pattern.
    return [
        value or (name if f"{name}=" not in url.query else "")
        for name, value in parameters
        if name not in _PLAIN_PARAMETERS and name[:1].isalnum()
    ]
