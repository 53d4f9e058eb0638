"""CODA-Prompt: prefixes mixed from components."""
