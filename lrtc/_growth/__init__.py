"""Grows, sizes and assembles a tree."""
