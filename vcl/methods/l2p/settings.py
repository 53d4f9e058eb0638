"""L2P's settings."""

from pydantic import NonNegativeFloat

from vcl.config.settings import Settings
from vcl.config.sizes import Size
from vcl.errors import InputError
from vcl.methods.incremental.options import TRAINING_DEFAULTS, PromptInit, ReplaySettings
from vcl.methods.spec import MethodSpec


class L2PSettings(ReplaySettings):
    pool_size: Size = 10
    """Prompts in the pool."""
    pool_prompt_length: Size = 5
    """Tokens in each of them."""
    prompt_init: PromptInit = "patches"
    """Start the pool from patch tokens of the first task's videos, or from noise of their scale."""
    top_k: Size = 5
    """Prompts that a video picks."""
    key_weight: NonNegativeFloat = 0.1
    """The weight of the loss that pulls the picked keys to the video."""


def check(settings: Settings[L2PSettings]) -> None:
    method = settings.method
    if method.top_k > method.pool_size:
        raise InputError(
            f"method.top_k is {method.top_k}, but method.pool_size is {method.pool_size}. "
            f"Use {method.pool_size} or fewer.",
            key="method.top_k",
        )


SPEC = MethodSpec(
    name="l2p",
    protocol="class_incremental",
    model="vcl.methods.l2p.model:L2P",
    settings=L2PSettings,
    features=["clip"],
    needs=["vit"],
    defaults={**TRAINING_DEFAULTS, "train.lr": 1e-3},
    check=check,
)
