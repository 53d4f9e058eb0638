"""What runs in a decoder process, which imports little so that it starts fast."""
