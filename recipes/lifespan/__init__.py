"""What rebuilds the bundled norms, and the model lifespan."""
