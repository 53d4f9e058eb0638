"""One P2A update on a ViT-B/16, against transformers with PEFT's LoRA on the same blocks."""

import time
from statistics import median

import pytest
import torch
import torch.nn.functional as F
import transformers as hf
from torch.utils.flop_counter import FlopCounterMode

from tests.backbones.small_models import SIGLIP
from tests.benchmarks.conftest import PRECISIONS
from tests.methods.harness import train_only
from vcl.backbones.linear import linear
from vcl.costs.fake_tensors import FLOP_FORMULAS
from vcl.training.engine import Engine

pytestmark = pytest.mark.benchmark

CELL = {
    **{"method.name": "p2a", "backbone.name": SIGLIP, "data.name": "kinetics-sample"},
    **{"data.frames": 1, "data.resize": "squash", "train.epochs": 1, "train.episodes": 3},
    **{"train.queries": 1, "train.batch_size": 1},
}
TOKENS, WIDTH = 10 * 196, 768


def names_of(method, episodes):
    classes = [method.context.classes[index] for index in episodes.listed_classes]
    return [text for name in classes for text in (name, *method._negatives(name, episodes.epoch))]


class PeftTowers:
    """Both towers as a user would adapt them. The head and the losses stay vcl's."""

    def __init__(self, method):
        import peft

        upper_qkv = r".*\.layers\.([6-9]|1[01])\.self_attn\.[qkv]_proj"
        lora = peft.LoraConfig(r=2, lora_dropout=0.25, target_modules=upper_qkv)
        self.model = peft.get_peft_model(hf.AutoModel.from_pretrained(SIGLIP), lora).train()
        self._method, self._tokenizer = method, hf.AutoTokenizer.from_pretrained(SIGLIP)
        adapters = [it for it in self.model.parameters() if it.requires_grad]
        ours = [*method.image_blocks.parameters(), *method.text_blocks.parameters()]
        assert sum(it.numel() for it in adapters) == sum(it.numel() for it in ours)
        self._optimizer = torch.optim.AdamW([*adapters, *method.head.parameters()], lr=1e-4)

    def update(self, episodes, pixels, autocast):
        method, names = self._method, names_of(self._method, episodes)
        sentences = [method.settings.sentences(name)[0].lower() for name in names]
        ids = self._tokenizer(sentences, padding="max_length", return_tensors="pt")["input_ids"]
        images = pixels.flatten(0, 1).permute(0, 3, 1, 2) / 127.5 - 1
        with autocast:
            frames = self.model.vision_model(pixel_values=images).pooler_output
            texts = self.model.text_model(input_ids=ids).pooler_output
            loss = method.loss_from_features(
                episodes,
                frames.unflatten(0, pixels.shape[:2]),
                texts.unflatten(0, (len(episodes.listed_classes), -1)),
            )
        loss.backward()
        self._optimizer.step()
        self._optimizer.zero_grad()


def seconds_of(call, *arguments):
    started = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - started


def matrix_product_rate(dtype):
    """Flop a second of an MLP layer's product, by the faster of torch's two routes."""
    tokens, weight = torch.randn(TOKENS, WIDTH).to(dtype), torch.randn(4 * WIDTH, WIDTH).to(dtype)
    best = min(seconds_of(it, tokens, weight, None) for it in [linear, F.linear] * 4)
    return 2 * TOKENS * weight.numel() / best


@pytest.mark.parametrize("precision", PRECISIONS)
def test_an_update_beats_peft(precision, sample_store, monkeypatch):
    dtype = {"fp32": torch.float32, "bf16": torch.bfloat16}[precision]
    autocast = torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16")
    update, rounds, rivals = Engine.update, [], []
    counter = FlopCounterMode(display=False)
    counter.flop_registry = FLOP_FORMULAS

    def alternately(engine, micro_batches, *place):
        method, episodes = engine._method, micro_batches[0].load()
        with autocast, torch.no_grad():
            method.encode(episodes.clips)  # Fills the node's cache.
            method.encode_text(names_of(method, episodes))
        if not rivals:
            rivals.append(PeftTowers(method))
            with counter:
                with autocast:
                    loss = method.loss(episodes)
                loss.backward()
            method.zero_grad()
        pixels = episodes.clips.pixels(method.view)
        theirs = seconds_of(rivals[0].update, episodes, pixels, autocast)
        started = time.perf_counter()
        scalars = update(engine, micro_batches, *place)
        ours = time.perf_counter() - started
        rounds.append((ours, theirs, counter.get_total_flops() / ours, matrix_product_rate(dtype)))
        return scalars

    monkeypatch.setattr(Engine, "update", alternately)
    train_only(sample_store, CELL | {"train.precision": precision})

    ours, theirs, rate, peak = map(median, zip(*rounds[1:], strict=True))
    print(
        f"\n{precision}: {ours:.2f} s an update against PEFT's {theirs:.2f}, {theirs / ours:.2f}×. "
        f"It runs at {rate / peak:.0%} of {peak / 1e9:.0f} GFLOP/s."
    )
    assert theirs / ours >= 1.4
