"""Models with random weights."""

import torch


def randomise_sampling(model):
    """As initialised, all queries have the same weights and offsets, which are whole pixels."""
    for name, parameter in model.named_parameters():
        if "sampling_offsets." in name or "attention_weights." in name:
            parameter.data += (0.3 if name.endswith("bias") else 0.05) * torch.randn_like(parameter)
