"""Takes the secrets out of URLs as they come in, from a user or from a store."""

import json
import re

from vcl.credentials import remember
from vcl.errors import InputError
from vcl.urls import AS_VALUE, IN_PROSE, JSON_STRING, Url


def set_aside(text: str, *, stored: bool = False) -> str:
    """`redact` for a value or a `KEY=VALUE`, keeping the secrets for this process.

    A `stored` text is a record's JSON, in which an earlier release may have left some.
    """
    if "://" not in text:
        return text  # As most markers are, of which a table may read thousands.
    if stored:
        return JSON_STRING.sub(lambda found: _set_aside_stored(found[0]), text)

    def in_value(found: re.Match[str]) -> str:
        in_list = found.start() > 0 and not found["quote"]
        return (found["quote"] or "") + _set_aside_given(Url.split(found["url"]), in_list)

    text = AS_VALUE.sub(in_value, text)
    return IN_PROSE.sub(lambda found: _set_aside_given(Url.split(found[0]), False), text)


def _set_aside_given(url: Url, in_list: bool) -> str:
    if problem := _problem_with(url, in_list):
        raise InputError(problem)
    return url.public if str(url) == url.public else remember(url, stored=False)


def _problem_with(url: Url, in_list: bool) -> str | None:
    if url.is_ambiguous:
        return (
            f"In the URL {url.shown} a password cannot be told from the port and the path. In a "
            "password, write / ? # and a blank as %2F %3F %23 %20. After the host, write @ as %40."
        )
    if url.query and url.names_object:
        return f"{url.public} takes nothing of the form ?NAME= or #NAME=. Leave it out."
    if url.query and in_list and re.search(r"[,\]}]", url.path + url.query):
        return """It is unclear where a URL's query ends. Quote each value, as in 'KEY="A","B"'."""
    return None


def _set_aside_stored(string: str) -> str:
    """An earlier release has connected to it, so it means what it seems to."""
    if not IN_PROSE.match(string, 1):
        return string
    url = Url.split(json.loads(string))
    # A class may be named by a URL, as in https://example.org/actions#Running.
    if str(url) == url.public or (not url.user and re.fullmatch("#[^=]*", url.query)):
        return string
    return json.dumps(remember(url, stored=True), ensure_ascii=False)
