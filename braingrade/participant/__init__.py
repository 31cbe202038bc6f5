"""The participant level: one scan's stages, and its page."""
