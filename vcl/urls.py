"""Finds URLs in text, and splits each into what may be shown and what may be a secret."""

import re
from typing import NamedTuple, Self

_SCHEME = r"[a-z][a-z0-9+]{0,30}://"
_NEXT_URL = rf"""(?:["']?,\s?["']?|::|/){_SCHEME}"""

IN_PROSE = re.compile(
    rf"""\b{_SCHEME}(?:(?!{_NEXT_URL}|[.,:;?)\]>"'\\]{{0,5}}(?:\s|$)).)*""", re.IGNORECASE
)
"""It ends at a blank, less the punctuation before that."""
AS_VALUE = re.compile(
    r"""(?:^|(?<=[=,\[:])|(?P<quote>["']))"""
    rf"""(?P<url>{_SCHEME}(?:(?!{_NEXT_URL}|(?P=quote)(?:[\s,\]}}]|$)).)*)""",
    re.IGNORECASE | re.DOTALL,
)
"""A value, or one in a list, holds anything up to its closing quote or the next URL."""
JSON_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')

_PARTS = re.compile(r"(.*?)(\+query\d*)?://(?:([^/?#]*)@)?([^/?#]*)(.*)", re.DOTALL)
_HOST = re.compile(r"(\[[^]]*]|[^:]*)(:\d*)?")
_OBJECT_STORES = {"s3", "s3a", "gs", "gcs", "file", "memory"}


class Url(NamedTuple):
    scheme: str
    mark: str
    """`+query` or `+query2` stands for a query that was set aside, which may select the file."""
    user: str | None
    """With the password."""
    host: str
    path: str
    query: str
    """With the fragment."""

    @classmethod
    def split(cls, url: str) -> Self:
        parts = _PARTS.fullmatch(url)
        assert parts
        scheme, mark, user, host, rest = parts.groups()
        # An object's name may hold a ? or a #.
        path = re.split(r"[?#][\w.-]+=" if scheme in _OBJECT_STORES else "[?#]", rest)[0]
        return cls(scheme, mark or "", user, host, path, rest.removeprefix(path))

    def __str__(self) -> str:
        user = "" if self.user is None else f"{self.user}@"
        return f"{self.scheme}{self.mark}://{user}{self.host}{self.path}{self.query}"

    @property
    def names_object(self) -> bool:
        return self.scheme in _OBJECT_STORES

    @property
    def is_ambiguous(self) -> bool:
        """Whether what looks like its host, port or path could be part of a password."""
        if not (address := _HOST.fullmatch(self.host)):
            return True
        return bool(address[2] or ":" in (self.user or "")) and "@" in self.path + self.query

    @property
    def name(self) -> str | None:
        """Whom to log in as. On the web, what stands there may be a token."""
        on_web = re.search("http|s3", self.scheme.lower())
        return None if on_web else (self.user or "").partition(":")[0] or None

    @property
    def server(self) -> tuple[str, str | None, str]:
        return self.scheme, self.name, self.host

    @property
    def public(self) -> str:
        """For a URL that is known to mean what it seems to."""
        path = self.path.replace("@", "%40") if self.is_ambiguous else self.path
        return str(self._replace(user=self.name, path=path, query=""))

    @property
    def shown(self) -> str:
        return f"{self.scheme}://…" if self.is_ambiguous else self.public

    @property
    def login(self) -> str:
        """What to connect to."""
        return str(self._replace(mark=""))
