"""P2A: orthogonal subspace control with a curriculum of negative prompts."""
