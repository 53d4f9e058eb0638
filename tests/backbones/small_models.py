"""Small random models of every family, saved as their libraries save them, and run as they do."""

import string

import timm
import torch
import transformers as hf
from timm.models import save_for_hf

SIGLIP = "google/siglip-base-patch16-224"
SIZE, PATCH, WIDTH, DEPTH, FRAMES = 32, 8, 32, 3, 6
STATISTICS = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.25]}

_BLOCKS = {"hidden_size": WIDTH, "num_hidden_layers": DEPTH, "num_attention_heads": 4}
_MLP = {"intermediate_size": 48}
_VISION = _BLOCKS | {"image_size": SIZE, "patch_size": PATCH}
_CLIPS = _VISION | _MLP | {"num_frames": FRAMES}
_TEXT = _BLOCKS | _MLP | {"max_position_embeddings": 64, "bos_token_id": None}


def _clip_text():
    letters = [*string.ascii_lowercase, *(f"{it}</w>" for it in string.ascii_lowercase)]
    tokens = [*letters, "<|startoftext|>", "<|endoftext|>"]
    tokenizer = hf.CLIPTokenizer({it: number for number, it in enumerate(tokens)}, [])
    return _TEXT | {"vocab_size": len(tokens), "eos_token_id": tokenizer.eos_token_id}, tokenizer


def _clip():
    text, tokenizer = _clip_text()
    config = hf.CLIPConfig(text_config=text, vision_config=_VISION | _MLP, projection_dim=24)
    return hf.CLIPModel(config), hf.CLIPImageProcessor(**STATISTICS), tokenizer


def _siglip():
    text = _TEXT | {"vocab_size": 32000, "eos_token_id": 1}
    config = hf.SiglipConfig(text_config=text, vision_config=_VISION | _MLP)
    tokenizer = hf.AutoTokenizer.from_pretrained(SIGLIP)
    return hf.SiglipModel(config), hf.SiglipImageProcessor(**STATISTICS), tokenizer


def _siglip2():
    tokens = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", "▁", *string.ascii_letters]
    vocabulary = {it: number for number, it in enumerate(tokens)}
    tokenizer = hf.Siglip2Tokenizer(vocabulary, [], padding_side="right")
    vision = _BLOCKS | _MLP | {"patch_size": PATCH, "num_patches": (SIZE // PATCH) ** 2}
    text = _TEXT | {"vocab_size": len(tokens), "eos_token_id": 1}
    model = hf.Siglip2Model(hf.Siglip2Config(text_config=text, vision_config=vision))
    return model, hf.Siglip2ImageProcessor(patch_size=PATCH, **STATISTICS), tokenizer


def _dinov2():
    config = hf.Dinov2Config(**_VISION, use_swiglu_ffn=True)
    return hf.Dinov2Model(config), hf.BitImageProcessor(**STATISTICS)


def _dinov2_with_registers():
    config = hf.Dinov2WithRegistersConfig(**_VISION, num_register_tokens=2)
    return hf.Dinov2WithRegistersModel(config), hf.BitImageProcessor(**STATISTICS)


def _vit():
    config = hf.ViTConfig(**_VISION, **_MLP, qkv_bias=False)
    return hf.ViTForImageClassification(config), hf.ViTImageProcessor(do_normalize=False)


def _xclip():
    text, tokenizer = _clip_text()
    mit = {"mit_hidden_size": 24, "mit_intermediate_size": 48, "mit_num_attention_heads": 4}
    config = hf.XCLIPConfig(text_config=text, vision_config=_CLIPS | mit, projection_dim=24)
    images = hf.VideoMAEImageProcessor(**STATISTICS)
    return hf.XCLIPModel(config), hf.XCLIPProcessor(images, tokenizer)


def _videomae(model, processor=hf.VideoMAEImageProcessor, **options):
    decoder = {"decoder_hidden_size": 12, "decoder_intermediate_size": 8}
    return model(hf.VideoMAEConfig(**_CLIPS, **decoder, **options)), processor(**STATISTICS)


def _timesformer(model, processor, **options):
    return model(hf.TimesformerConfig(**_CLIPS, **options)), processor(**STATISTICS)


def _vivit(model, processor):
    return model(hf.VivitConfig(**_CLIPS, tubelet_size=[2, PATCH, PATCH])), processor


def _vjepa2(model):
    shape = {"crop_size": SIZE, "patch_size": PATCH, "frames_per_clip": FRAMES}
    predictor = {"pred_hidden_size": 24, "pred_num_attention_heads": 4, "pred_num_hidden_layers": 1}
    config = hf.VJEPA2Config(**_BLOCKS, **shape, **predictor, num_pooler_layers=1)
    return model(config), hf.VJEPA2VideoProcessor(**STATISTICS)


VIDEO_MODELS = {
    "xclip": _xclip,
    "videomae": lambda: _videomae(hf.VideoMAEModel, hf.VideoMAEVideoProcessor),
    "videomae-pretraining": lambda: _videomae(hf.VideoMAEForPreTraining, use_mean_pooling=False),
    "videomae-classifier": lambda: _videomae(hf.VideoMAEForVideoClassification),
    "videomae-first-token-classifier": lambda: _videomae(
        hf.VideoMAEForVideoClassification, use_mean_pooling=False
    ),
    "timesformer": lambda: _timesformer(
        hf.TimesformerModel, hf.TimesformerVideoProcessor, attention_type="joint_space_time"
    ),
    "timesformer-classifier": lambda: _timesformer(
        hf.TimesformerForVideoClassification, hf.VideoMAEImageProcessor
    ),
    "vivit": lambda: _vivit(hf.VivitModel, hf.VivitVideoProcessor(do_normalize=False)),
    "vivit-classifier": lambda: _vivit(
        hf.VivitForVideoClassification, hf.VivitImageProcessor(**STATISTICS)
    ),
    "vjepa2": lambda: _vjepa2(hf.VJEPA2Model),
    "vjepa2-classifier": lambda: _vjepa2(hf.VJEPA2ForVideoClassification),
}
TRANSFORMERS = {
    build.__name__[1:]: build
    for build in (_clip, _siglip, _siglip2, _dinov2, _dinov2_with_registers, _vit)
}
TIMM = {
    "timm-class-token": ("vit_base_patch16_clip_224", {}),
    "timm-registers": ("vit_small_patch14_reg4_dinov2", {}),
    "timm-registers-with-positions": ("vit_tiny_patch16_224", {"reg_tokens": 2}),
    "timm-registers-averaged": ("vit_wee_patch16_reg1_gap_256", {}),
    "timm-attention-pooled": ("vit_base_patch16_siglip_224", {}),
}
FAMILIES = [*TRANSFORMERS, *TIMM]
ALIGNED = ["clip", "siglip", "siglip2"]


def save_small(family, folder, seed=0):
    torch.manual_seed(seed)
    if family in TIMM:
        name, arguments = TIMM[family]
        arguments = arguments | {"img_size": SIZE, "patch_size": PATCH, "depth": DEPTH}
        arguments |= {"embed_dim": WIDTH, "num_heads": 4}
        model = timm.create_model(name, **arguments)
        save_for_hf(_perturbed(model), folder, model_args=arguments, safe_serialization=True)
    else:
        model, *others = (TRANSFORMERS | VIDEO_MODELS)[family]()
        for part in (_perturbed(model), *others):
            part.save_pretrained(folder)
    return folder


@torch.no_grad()
def _perturbed(model):
    """Biases start at zero and norms at one, which would hide their being left out."""
    for weight in model.parameters():
        weight += 0.1 * torch.randn_like(weight)
    return model


def random_pixels(count, size):
    generator = torch.Generator().manual_seed(0)
    return torch.randint(256, (count, size, size, 3), dtype=torch.uint8, generator=generator)


class ByTransformers:
    """A model as its card says to run it, less the resizing."""

    def __init__(self, name):
        self.name, self.model = name, hf.AutoModel.from_pretrained(name)

    def image(self, pixels):
        options, family = {"do_resize": False}, self.model.config.model_type
        if family == "siglip2":  # With padding, which its mask must hide.
            options["max_num_patches"] = 64
        elif family in ("clip", "dinov2", "dinov2_with_registers"):
            options["do_center_crop"] = False
        processor = hf.AutoImageProcessor.from_pretrained(self.name)
        inputs = dict(processor(list(pixels.numpy()), return_tensors="pt", **options))
        if family in ("clip", "siglip", "vit"):
            inputs["interpolate_pos_encoding"] = True
        if family in ALIGNED:
            return self.model.get_image_features(**inputs).pooler_output
        return self.model(**inputs).last_hidden_state[:, 0]

    def text(self, texts):
        tokenizer = hf.AutoTokenizer.from_pretrained(self.name)
        options = {"padding": "max_length", "max_length": 64, "truncation": True}
        ids = tokenizer(texts, return_tensors="pt", **options)["input_ids"]
        return self.model.get_text_features(ids).pooler_output


class ByTimm:
    def __init__(self, name, **options):
        self.model = timm.create_model(name, pretrained=True, num_classes=0, **options).eval()

    def image(self, pixels):
        config = timm.data.resolve_model_data_config(self.model)
        images = (pixels / 255 - torch.tensor(config["mean"])) / torch.tensor(config["std"])
        return self.model(images.permute(0, 3, 1, 2))


def by_its_library(family, folder, size):
    if family in TIMM:
        return ByTimm(f"local-dir:{folder}", img_size=size)
    return ByTransformers(folder)
