"""Reading data, and building, training and exporting PyTorch models."""
