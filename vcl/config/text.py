"""Text files as editors and spreadsheets really save them."""

import unicodedata

from charset_normalizer import from_bytes

# Mac Roman has a character for every byte, so one of these always fits.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "mac_roman"]


def decode_text(content: bytes) -> str:
    """Decode a user's file, with `\\n` for line ends and accents in composed form."""
    # With no sample to rate, the first encoding that fits wins. Rated, UTF-8 can lose to cp1252.
    matches = from_bytes(
        content, cp_isolation=_ENCODINGS, steps=1, chunk_size=0, preemptive_behaviour=False
    )
    text = str(matches.best()).replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    return unicodedata.normalize("NFC", text)
