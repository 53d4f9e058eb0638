import codecs
import unicodedata

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@given(text=st.text(st.characters(codec="utf-8", exclude_characters="\0\r\x1a\ufeff")))
@example(text="path,label\n動画/1.mp4,動画\nb/2.mp4,run\n")
@example(text="path,label\nбег/1.mp4,бег\nb/2.mp4,run\n")
@example(text="# coding: cp1252\nname: Café\n")
@example(text="€")
def test_unicode_is_never_taken_for_another_encoding(encoding, text):
    assert decode_text(text.encode(encoding)) == unicodedata.normalize("NFC", text)


@pytest.mark.parametrize("text", ["€", "turn 180° – “fast”", "Straße,niño,œuf"])
def test_windows_1252(text):
    assert decode_text(text.encode("cp1252")) == text


def test_a_comment_in_another_encoding_spoils_nothing_else():
    first, second = decode_text("# 動画、走る\nframes: 8".encode("shift_jis")).split("\n")
    assert first.isprintable()
    assert second == "frames: 8"
