"""A vector env that takes and returns PyTorch tensors, and that assembles its observations on their device."""

from vecatari.adapters.torch.env import TorchVectorEnv, make

__all__ = ["TorchVectorEnv", "make"]
