"""Clips that are given as their frame features, and the features written out in NumPy."""

from dataclasses import dataclass

import numpy as np
import scipy.fft
import torch

from vcl.methods.interface import Batch, Task

FRAMES = 4


@dataclass
class Features:
    frames: np.ndarray

    def __len__(self):
        return len(self.frames)

    def features(self, kind, view):
        frames = torch.tensor(self.frames, dtype=torch.float32)
        return frames.mean(dim=1) if kind == "clip" else frames


def frames_of(labels, width, *, looks=1.0, motion=0.0, seed=0):
    """Noise, plus what each class looks like, plus a drift over time that is each class's own."""
    look, drift = np.random.default_rng(0).normal(size=(2, 100, 1, width))
    time = np.linspace(-1, 1, FRAMES)[:, None]
    noise = np.random.default_rng(seed + 1).normal(size=(len(labels), FRAMES, width))
    return 1 + looks * look[labels] + motion * time * drift[labels] + noise


def task_of(index, classes, frames, labels, sources=None):
    own = np.flatnonzero(np.isin(labels, classes))
    sources = np.arange(len(labels)).astype(str) if sources is None else sources

    def batches():
        for part in np.array_split(own, 3):
            tensors = torch.tensor(labels[part]), torch.tensor(part)
            yield Batch(Features(frames[part]), *tensors, sources=sources[part].tolist())

    return Task(index, classes, len(own), batches)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def mean_and_first_term(frames):
    return unit(frames.mean(axis=1)), unit(scipy.fft.dct(unit(frames), axis=1)[:, 1])


def texts_of(method, names):
    return unit(method.backbone.text([f"a photo of {name}" for name in names]).numpy())
