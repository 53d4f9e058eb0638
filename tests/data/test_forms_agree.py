"""Real clips give the same predictions as files, as frame folders and as segments."""

import os

import av
import pytest

from tests.data.datasets import add, add_list
from tests.data.numbered_videos import decode_all, write_frames
from tests.methods.harness import train_and_evaluate

FPS = 30


def write_forms(clips, folder):
    """A link to each clip, its frames as PNG, and a long lossless video for each subset."""
    rows = ["path,label,subset,start,end"]
    (folder / "long").mkdir()
    for subset in ("train", "test"):
        with av.open(str(folder / f"long/{subset}.mkv"), "w") as container:
            options = {"qp": "0", "preset": "ultrafast", "g": "50"}
            stream = container.add_stream("libx264rgb", rate=FPS, options=options)
            stream.width, stream.height, stream.pix_fmt, stream.thread_count = 320, 240, "rgb24", 1
            count = 0
            for clip in (it for it in clips if it.parts[-3] == subset):
                place, frames = "/".join(clip.parts[-3:]), decode_all(clip)
                (folder / "files" / place).parent.mkdir(parents=True, exist_ok=True)
                (folder / "files" / place).symlink_to(clip)
                write_frames(folder / "frames" / place.removesuffix(".mp4"), frames)
                for pixels in frames:
                    container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
                start, count = count, count + len(frames)
                rows.append(
                    f"{subset}.mkv,{clip.parts[-2]},{subset},{start / FPS:.3f},{count / FPS:.3f}"
                )
            container.mux(stream.encode())
    return "\n".join(rows)


@pytest.mark.parametrize(
    "classes",
    [["catch", "run", "wave"], pytest.param(["*"], marks=pytest.mark.slow)],
    ids=["some", "all"],
)
def test_jhmdb_gives_the_same_predictions_in_each_form(store, samples, tmp_path, classes):
    folders = sorted(it for name in classes for it in (samples / "jhmdb").glob(f"*/{name}"))
    clips = [min(folder.iterdir(), key=os.path.getsize) for folder in folders]
    segments = write_forms(clips, tmp_path)
    datasets = [add(store, form, tmp_path / form) for form in ("files", "frames")]
    datasets.append(add_list(store, tmp_path / "long", segments))
    outcomes = []
    for dataset in datasets:
        cell = {"method.name": "nearest_mean", "data.name": dataset.name, "tasks.count": 1}
        tables = train_and_evaluate(store, cell | {"eval.save_features": True}).tables
        # The forms have other hashes, and so another order. The features tell the clips apart.
        rows = tables["videos"].join(tables["features"], on="video")
        outcomes.append(sorted(rows.select("feature", "class", "predicted").rows()))
    assert [len(dataset.videos) for dataset in datasets] == [len(clips)] * 3
    assert len({predicted for _, _, predicted in outcomes[0]}) > 1
    assert outcomes[0] == outcomes[1] == outcomes[2]
