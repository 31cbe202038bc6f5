"""Each stage reads the derivatives of those before it, and writes its own."""
