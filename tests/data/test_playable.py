"""What FFmpeg plays is imported."""

from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image

from tests.data.datasets import add, add_list, read_numbers
from tests.data.numbered_videos import frame_numbers, numbered_frames, write_video
from vcl.data.decode import read_frames
from vcl.data.importers.plan import plan_import
from vcl.data.summary import describe
from vcl.errors import InputError

FRAMES = numbered_frames(40)


def encode(file, format, codec, **tags):
    with av.open(file, "w", format=format) as container:
        stream = container.add_stream(codec, rate=25, width=96, height=80, options=tags)
        for pixels in FRAMES:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "videos/a").mkdir(parents=True)
    return tmp_path / "videos/a"


def imported(store, folder):
    dataset = add(store, "mine", folder.parent)
    assert dataset.manifest.excluded == []
    return read_numbers(dataset)


def test_every_colour_tag(store, folder):
    matrices = "GBR YCgCo bt2020c smpte2085 chroma-derived-nc chroma-derived-c ICtCp"
    tags = [f"colormatrix={it}" for it in matrices.split()]
    tags += ["transfer=log100", "transfer=smpte2084", "colorprim=film", "colorprim=smpte428"]
    for number, tag in enumerate(tags):
        encode(str(folder / f"{number}.mp4"), "mp4", "libx264", **{"x264-params": tag})
    with av.open(str(folder / "1.mp4")) as container:
        assert next(container.decode(video=0)).colorspace == 8
    assert imported(store, folder) == [[5, 15, 25, 35]] * len(tags)


@pytest.mark.parametrize("format", ["avi", "matroska", "flv", "nut"])
def test_a_file_that_was_written_to_a_pipe(store, folder, format):
    with (folder / "piped.avi").open("wb") as file:
        encode(SimpleNamespace(write=file.write), format, "libx264" if format == "flv" else "mpeg4")
    assert imported(store, folder) == [[5, 15, 25, 35]]


@pytest.mark.parametrize("kind", ["vp8.webm", "vp9.webm", "h264.mkv", "h264.ts"])
def test_a_stream_that_starts_between_keyframes(store, folder, tmp_path, kind):
    whole = write_video(tmp_path / kind, FRAMES, kind)
    with av.open(str(whole)) as source, av.open(str(folder / kind), "w") as cut:
        stream = cut.add_stream_from_template(source.streams.video[0])
        packets = [packet for packet in source.demux() if packet.size][5:]
        first = 5 + [packet.is_keyframe for packet in packets].index(True)
        for packet in packets:
            packet.stream = stream
            cut.mux(packet)
    assert read_numbers(add(store, "mine", folder.parent), 40 - first) == [list(range(first, 40))]


def test_a_gif(store, folder):
    first, *others = map(Image.fromarray, FRAMES)
    first.save(folder / "1.gif", save_all=True, append_images=others, duration=40)
    assert imported(store, folder) == [[5, 15, 25, 35]]
    assert frame_numbers(read_frames(str(folder / "1.gif"), 2)) == [10, 30]


def test_a_listed_file_is_tried_whatever_its_suffix(store, folder):
    write_video(folder / "1.mp4", FRAMES)
    encode(str(folder / "2.lrv"), "mp4", "mpeg4")
    (folder / "3.npy").write_bytes(np.zeros(9).tobytes())
    dataset = add_list(store, folder, "path,label\n1.mp4,a\n2.lrv,a\n3.npy,a")
    assert dataset.videos["frames"].to_list() == [40, 40]
    assert [(it.path, it.reason[:11]) for it in dataset.manifest.excluded] == [
        ("3.npy", "undecodable")
    ]


def test_no_class_vanishes_without_a_note(store, folder):
    write_video(folder / "1.mp4", FRAMES)
    for name in ("empty", "spoilt"):
        (folder.parent / name).mkdir()
    (folder.parent / "spoilt/1.mp4").touch()
    assert "classes with no usable video: spoilt" in describe(add(store, "mine", folder.parent))
    (folder.parent / "stir").symlink_to("unmounted/stir")
    with pytest.raises(InputError, match=r"'stir' would be left out.* a broken link"):
        plan_import(store, "other", str(folder.parent))
    assert plan_import(store, "other", str(folder.parent), allow_missing=True).notes == [
        "Folders that give no class: 2, such as empty; stir."
    ]
