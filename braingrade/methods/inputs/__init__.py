"""The networks' inputs, prepared in the same way for training and prediction."""
