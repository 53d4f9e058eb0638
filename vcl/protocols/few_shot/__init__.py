"""Few-shot recognition: N-way K-shot episodes of classes that training has not seen."""
