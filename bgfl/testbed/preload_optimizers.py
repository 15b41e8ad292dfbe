"""Imported by the fork server if a task's own code makes optimisers. The first takes seconds, to import a compiler."""

import torch

torch.optim.SGD([torch.zeros(1)])  # a step would ask for CUDA, which does not survive a fork
