"""Image and video models, as the transformers library saves them."""
