"""What a video's file name tells."""

import re

SUFFIXES = (
    "3g2|3gp|apng|asf|avi|divx|dv|f4v|flv|gif|h264|h265|hevc|ivf|m1v|m2ts|m2v|m4v|mjpeg|mjpg|mkv|"
    "mov|mp4|mpeg|mpg|mts|mxf|nut|ogv|qt|rm|rmvb|ts|vob|webm|wmv|y4m"
)
_SUFFIX = re.compile(rf"(\.({SUFFIXES})){{1,4}}$", re.IGNORECASE)
_KINETICS = re.compile(r"([\w-]{11})_\d{6}_\d{6}", re.ASCII)
_UCF101 = re.compile(r"v_([A-Za-z]+)_g(\d\d)_c\d\d")
_HMDB51 = re.compile(r"(.+)_[fuhl]_[cn]m_np\d+_[a-z]{2}_[a-z]{3}_\d+")


def is_video(name: str) -> bool:
    return _SUFFIX.search(name) is not None


def is_gif(name: str) -> bool:
    return name.lower().endswith(".gif")


def is_hidden(name: str) -> bool:
    """`.DS_Store`, `._clip.mp4`, and the folders that zip and network drives leave."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def without_suffix(path: str) -> str:
    """Only a video's suffix counts as one. Other dots are part of the name."""
    return _SUFFIX.sub("", path)


def stem(path: str) -> str:
    return without_suffix(path.rpartition("/")[2])


def parent(path: str) -> str:
    """The name of the folder that a file is in."""
    return path.rpartition("/")[0].rpartition("/")[2]


def youtube_id(name: str) -> str | None:
    """The id in a Kinetics name with times, such as `-kYzxMKp514_000086_000096`."""
    match = _KINETICS.fullmatch(name)
    return match[1] if match else None


def is_hmdb51(name: str) -> bool:
    return _HMDB51.fullmatch(name) is not None


def ucf101_source(name: str) -> tuple[str, int] | None:
    """The class and the group number in a name such as `v_Archery_g12_c03`."""
    match = _UCF101.fullmatch(name)
    return (match[1], int(match[2])) if match else None


def source_group(path: str) -> str | None:
    """The longer video that a clip of UCF101, HMDB51 or Kinetics was cut from, within its class."""
    name = stem(path)
    if source := ucf101_source(name):
        return f"{source[0].lower()}_g{source[1]:02}"
    if match := _HMDB51.fullmatch(name):
        return match[1]
    return youtube_id(name)
