"""open_clip's plain ViTs, among them the papers' CLIP."""
