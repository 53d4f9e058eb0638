import codecs

import pytest

from vcl.config.text import decode_text

TEXT = "name: Café\nframes: 8\n"


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        codecs.BOM_UTF16_LE + TEXT.encode("utf-16-le"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        codecs.BOM_UTF32_LE + TEXT.encode("utf-32-le"),
        TEXT.encode("cp1252"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("é", "e\u0301").encode(),
        TEXT.encode() + b"\x1a",
    ],
)
def test_however_it_was_saved_the_text_is_the_same(content):
    assert decode_text(content) == TEXT
