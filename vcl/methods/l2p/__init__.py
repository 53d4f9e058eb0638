"""L2P: a pool of prompts, chosen by their keys."""
