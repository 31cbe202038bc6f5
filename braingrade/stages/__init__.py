"""A scan's stages. Each reads the derivatives before it, and skips what is already done."""
