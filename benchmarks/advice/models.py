"""The PyTorch models of the benchmark, as a user gives them. They need timm and transformers."""

from importlib import import_module
from typing import Any

import torch


def resnet50() -> Any:
    model = import_module("timm").create_model("hf_hub:timm/resnet50.a1_in1k", pretrained=True)
    return model.eval(), torch.randn(1, 3, 224, 224)


def vit() -> Any:
    kind = import_module("transformers").ViTForImageClassification
    model = kind.from_pretrained("google/vit-base-patch16-224")
    return model.eval(), {"pixel_values": torch.randn(1, 3, 224, 224)}


def whisper() -> Any:
    """Thirty seconds of sound through the encoder, and 32 tokens through the decoder."""
    kind = import_module("transformers").WhisperForConditionalGeneration
    sound, tokens = torch.randn(1, 80, 3000), torch.randint(5000, (1, 32))
    inputs = {"input_features": sound, "decoder_input_ids": tokens}
    return kind.from_pretrained("openai/whisper-tiny").eval(), inputs
