"""Figures for a paper, each with its table."""
