"""GPyTorch 1.15 decorates two functions with `torch.jit.script`, which torch 2.16 lacks."""

import torch

vars(torch.jit).setdefault("script", lambda function: function)
import gpytorch  # noqa: E402

__all__ = ["gpytorch"]
