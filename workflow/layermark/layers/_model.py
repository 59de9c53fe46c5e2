"""A whole model as a case, so that it takes rounds and turns as a layer does."""

import json
from dataclasses import dataclass
from typing import Self

from layermark.core.axes import Mode
from layermark.core.layer import Layer
from layermark.core.tensors import ArrayModule, Arrays, Input, Output


@dataclass(frozen=True, kw_only=True)
class WholeModel(Layer):
    """Its runtime owns its tensors. In the mode `backward`, a call is forward and backward."""

    kind = "model"

    n: int = 1  # the batch size, if the model leaves it open
    c: int = 1
    h: int = 1
    w: int = 1
    source: str  # from `runtimes.recipe.model_to_json`
    folder: str  # where workers leave the model's outputs and its profile

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(**json.loads(text.removeprefix(cls.kind)))

    def __str__(self) -> str:
        keys = {"n": self.n, "source": self.source, "folder": self.folder}
        return f"{self.kind} {json.dumps(keys)}"

    def settings(self) -> dict[str, str]:
        return {"n": str(self.n), "source": self.source}

    def inputs(self, mode: Mode) -> dict[str, Input]:
        return {}

    def outputs(self, mode: Mode) -> dict[str, Output]:
        return {}

    def flops(self, mode: Mode) -> int:
        return 0

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        raise TypeError("a changed model is compared with the model as it was")
