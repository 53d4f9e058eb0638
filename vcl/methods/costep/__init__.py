"""CoSTEP: prompts sampled from a diffusion model, for frames and a frame grid."""
