"""Importing, decoding and streaming videos, and drawing episodes and tasks."""
