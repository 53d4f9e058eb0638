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

from vcl.urls import IN_PROSE, JSON_STRING, Url

VARIABLE = "VCL_CREDENTIALS"
"""URLs with their passwords or queries, separated by spaces."""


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


def remember(url: Url, *, stored: bool) -> str:
    """Keeps its secrets for this process, and returns its public form."""
    url = _marked(url, _known())
    if not stored and _known().get(url.public) != url:
        print(
            f"The password or query of {url.public} is not kept. Later commands take it "
            f"from ${VARIABLE}: set that to the whole URL.",
            file=sys.stderr,
        )
    (_from_stores if stored else _given)[url.public] = url
    return url.public


def with_credentials(url: str) -> str:
    """The URL to connect to. A password serves its whole server, and a query its own URL."""
    return _completed(url).login if "://" in url else url


def known_credentials() -> tuple[str, ...]:
    return tuple(map(str, _known().values()))


def credentials_for(document: str) -> list[str]:
    """Just those that the URLs among a JSON document's strings need."""
    strings = dict.fromkeys(JSON_STRING.findall(document))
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


def _marked(url: Url, known: Mapping[str, Url]) -> Url:
    """Each query at one address may select another file, so each gets its own public form."""
    if url.mark or not url.query:
        return url
    forms = (url._replace(mark=f"+query{number if number > 1 else ''}") for number in count(1))
    return next(form for form in forms if known.get(form.public, form).query == url.query)
