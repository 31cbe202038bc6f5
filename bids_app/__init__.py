"""The braingrade command."""
