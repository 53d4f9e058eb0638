"""Few-shot training on one data set after another, tested on all of them."""
