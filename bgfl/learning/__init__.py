"""Building, training, evaluating and exporting PyTorch models."""
