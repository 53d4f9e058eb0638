"""Pretrained models as the towers that methods call.

Each source of models has a folder: `spec.py` says what planning must know, without torch, and
`model.py` builds the towers.
"""
