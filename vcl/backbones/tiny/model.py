from vcl.backbones.backbone import Towers
from vcl.backbones.checkpoint import find_model, read_tensors
from vcl.backbones.info import BackboneInfo
from vcl.backbones.open_clip.model import empty_clip, load_clip, random_clip, towers_of
from vcl.backbones.tiny.spec import TINY_CONFIG
from vcl.backbones.tiny.vocabulary import with_whole_vocabulary


def build(info: BackboneInfo, path: str, size: int) -> Towers:
    clip = empty_clip(TINY_CONFIG, size)
    load_clip(clip, with_whole_vocabulary(find_model(read_tensors([path]), clip.state_dict())))
    return towers_of(clip)


def build_random(info: BackboneInfo, size: int) -> Towers:
    return towers_of(random_clip(TINY_CONFIG, size))
