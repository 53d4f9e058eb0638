"""Text files as editors and spreadsheets really save them."""

import re
import unicodedata

from charset_normalizer import from_bytes

# Mac Roman has a character for every byte, so one of these always fits.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "mac_roman"]
# Terminals act on these, XML forbids them, or they turn the text around them.
_CONTROL = re.compile("[\0-\t\v-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def decode_text(content: bytes) -> str:
    """Decode a user's file, with `\\n` for line ends and accents in composed form."""
    # With no sample to rate, the first encoding that fits wins. Rated, UTF-8 can lose to cp1252.
    matches = from_bytes(
        content, cp_isolation=_ENCODINGS, steps=1, chunk_size=0, preemptive_behaviour=False
    )
    text = str(matches.best()).replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    return unicodedata.normalize("NFC", text)


def printable(text: str) -> str:
    """With each control character but the line feed spelt out, as JSON would."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
