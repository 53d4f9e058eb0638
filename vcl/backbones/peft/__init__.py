"""Adapters that the peft library saved, such as LoRA, which are merged into their base model."""
