"""A URL's password, query and fragment. They are set aside on the way in, and put back to connect.

So every URL that vcl holds, prints or stores is free of them.
"""

import json
import os
import re
import sys
from collections import ChainMap
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import count

import vcl
from vcl.urls import AS_VALUE, IN_PROSE, Url

VARIABLE = "VCL_CREDENTIALS"
"""URLs with their passwords or queries, separated by spaces."""

_JSON_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')

_given: dict[str, Url] = {}
_from_stores: dict[str, Url] = {}
"""By their public forms."""


def redact(text: str) -> str:
    """The text, with the secrets taken out of each URL in it."""
    if "://" not in text:
        return text
    # Prose does not show where a secret ends, if it holds a blank or ends in punctuation.
    for url in _known().values():
        if (url.mark or not url.query) and (url.query or url.user or "") in text:
            # Only an address's later queries need their marks to be told apart by a reader.
            shown = url.shown.replace("+query://", "://", 1).replace("\\", r"\\")
            text = re.sub(re.escape(url.login) + r"(?![\w%&=])", shown, text)
    return IN_PROSE.sub(lambda found: Url.split(found[0]).shown, text)


def set_aside(text: str, *, stored: bool = False) -> str:
    """`redact` for a value or a `KEY=VALUE`, keeping the secrets for this process.

    A `stored` text is a record's JSON, in which an earlier release may have left some.
    """
    if "://" not in text:
        return text  # As most markers are, of which a table may read thousands.
    if stored:
        return _JSON_STRING.sub(lambda found: _set_aside_stored(found[0]), text)

    def in_value(found: re.Match[str]) -> str:
        in_list = found.start() > 0 and not found["quote"]
        return (found["quote"] or "") + _set_aside_given(Url.split(found["url"]), in_list)

    text = AS_VALUE.sub(in_value, text)
    return IN_PROSE.sub(lambda found: _set_aside_given(Url.split(found[0]), False), text)


def with_credentials(url: str) -> str:
    """The URL to connect to. A password serves its whole server, and a query its own URL."""
    return _completed(url).login if "://" in url else url


def known_credentials() -> tuple[str, ...]:
    return tuple(map(str, _known().values()))


def credentials_for(document: str) -> list[str]:
    """Just those that the URLs among a JSON document's strings need."""
    strings = dict.fromkeys(_JSON_STRING.findall(document))
    urls = (json.loads(string) for string in strings if IN_PROSE.match(string, 1))
    return [whole for url in urls if (whole := str(_completed(url))) != url]


def adopt_credentials(urls: Iterable[str]) -> None:
    """Take over another process's `known_credentials`."""
    _given.update({url.public: url for url in map(Url.split, urls)})


def as_variable(urls: Iterable[str]) -> dict[str, str]:
    """For the environment of a process that is to have them."""
    return {VARIABLE: " ".join(url.replace(" ", "%20") for url in urls)}


def _known() -> Mapping[str, Url]:
    return ChainMap(_given, _read_variable(os.environ.get(VARIABLE, "")), _from_stores)


@lru_cache(maxsize=1)
def _read_variable(value: str) -> dict[str, Url]:
    """A query here also serves a sweep file that names only the rest of its URL."""
    known: dict[str, Url] = {}
    for url in (Url.split(word) for word in value.split() if "://" in word):
        known |= {form.public: form for form in (url, _marked(url, known))}
    return known


def _completed(public: str) -> Url:
    known, url = _known(), Url.split(public)
    if exact := known.get(public) or known.get(public.replace(" ", "%20")):
        return exact
    users = [other.user for other in known.values() if other.user and other.server == url.server]
    return url._replace(user=users[-1]) if users else url


def _set_aside_given(url: Url, in_list: bool) -> str:
    if problem := _problem_with(url, in_list):
        # By its public name, since `vcl.errors` imports this module.
        raise vcl.InputError(problem)
    if str(url) == url.public:
        return url.public
    url = _marked(url, _known())
    if _known().get(url.public) != url:
        print(
            f"The password or query of {url.public} is not kept. Later commands take it "
            f"from ${VARIABLE}: set that to the whole URL.",
            file=sys.stderr,
        )
    _given[url.public] = url
    return url.public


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
    url = _marked(url, _known())
    _from_stores[url.public] = url
    return json.dumps(url.public, ensure_ascii=False)


def _marked(url: Url, known: Mapping[str, Url]) -> Url:
    """Each query at one address may select another file, so each gets its own public form."""
    if url.mark or not url.query:
        return url
    forms = (url._replace(mark=f"+query{number if number > 1 else ''}") for number in count(1))
    return next(form for form in forms if known.get(form.public, form).query == url.query)
