"""CLIP, SigLIP, SigLIP 2, DINOv2 and ViT, as the transformers library saves them."""
