"""A plan in the library's hands: its attributes, its implementations and its arguments."""

import ctypes
import re
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cached_property
from typing import NamedTuple

from layermark.backends.onednn._api import DNNL
from layermark.backends.onednn._engine import Engine, argument_number, data_type
from layermark.backends.onednn._plan import Plan, Unary
from layermark.core.errors import Unsupported
from layermark.devices.base import Launch

_MOST_POST_OPS = 32

# Which of a layer's tensors each DNNL_ARG_* usually is.
_NAMES = {
    "SRC": "x",
    "DST": "y",
    "WEIGHTS": "w",
    "BIAS": "b",
    "MEAN": "mean",
    "VARIANCE": "variance",
    "SCALE": "scale",
    "SHIFT": "shift",
    "DIFF_SRC": "dx",
    "DIFF_DST": "dy",
    "DIFF_WEIGHTS": "dw",
    "DIFF_BIAS": "db",
    "DIFF_SCALE": "dscale",
    "DIFF_SHIFT": "dshift",
    "WORKSPACE": "workspace",
    "SCRATCHPAD": "scratchpad",
}


class Operand(NamedTuple):
    name: str
    descriptor: int


class Primitive:
    """A plan with one of the library's implementations chosen: at first, its favourite."""

    def __init__(self, engine: Engine, plan: Plan, cleanup: ExitStack) -> None:
        self._engine, self._cleanup, self.plan = engine, cleanup, plan
        self._of_attributes: dict[str, Operand] = {}
        self.forward = Primitive(engine, plan.forward, cleanup) if plan.forward else None
        hint = [self.forward.handle] if self.forward else []
        self.handle: int = engine.create(
            "primitive_desc",
            f"dnnl_{plan.primitive}_primitive_desc_create",
            *(*plan.arguments, *hint, self._attributes(cleanup)),
            cleanup=cleanup,
        )

    def _attributes(self, cleanup: ExitStack) -> int:
        engine, dnnl = self._engine, self._engine.dnnl
        attributes = engine.create("primitive_attr", "dnnl_primitive_attr_create", cleanup=cleanup)
        # Strict whatever ONEDNN_DEFAULT_FPMATH_MODE says, and no allocation inside a timed call.
        dnnl("dnnl_primitive_attr_set_fpmath_mode", attributes, "dnnl_fpmath_mode_strict")
        dnnl("dnnl_primitive_attr_set_scratchpad_mode", attributes, "dnnl_scratchpad_mode_user")
        if self.plan.then:
            dnnl("dnnl_primitive_attr_set_post_ops", attributes, self._post_ops(cleanup))
        if mode := self.plan.decompresses_to:
            dnnl(
                "dnnl_primitive_attr_set_fpmath_mode_v2", attributes, f"dnnl_fpmath_mode_{mode}", 1
            )
        for kind, role, name, descriptor, mask, groups, dtype in self.plan.quantizers:
            which = (attributes, argument_number(role), mask)
            if dtype is None:
                dnnl(f"dnnl_primitive_attr_set_{kind}_mask", *which)
            else:
                grouping = (len(groups), groups or None, data_type(dtype))
                dnnl("dnnl_primitive_attr_set_scales", *which, *grouping)
            self._of_attributes[f"ATTR_{kind.upper()}+{role}"] = Operand(name, descriptor)
        return attributes

    def _post_ops(self, cleanup: ExitStack) -> int:
        if len(self.plan.then) > _MOST_POST_OPS:  # the library would say that it is out of memory
            raise Unsupported(f"oneDNN chains at most {_MOST_POST_OPS} post-ops")
        dnnl = self._engine.dnnl
        steps = self._engine.create("post_ops", "dnnl_post_ops_create", cleanup=cleanup)
        for number, step in enumerate(self.plan.then, 1):
            if isinstance(step, Unary):
                dnnl("dnnl_post_ops_append_eltwise", steps, *step.arguments)
                continue
            function, name, descriptor = step
            dnnl("dnnl_post_ops_append_binary", steps, f"dnnl_binary_{function}", descriptor)
            base = number * DNNL.macros["DNNL_ARG_ATTR_MULTIPLE_POST_OP_BASE"]
            self._of_attributes[f"{base}+SRC_1"] = Operand(name, descriptor)
        return steps

    def advance(self) -> None:
        """Choose the next implementation; raises `Unsupported` after the last."""
        self._engine.dnnl("dnnl_primitive_desc_next_impl", self.handle)
        vars(self).pop("operands", None)

    @property
    def name(self) -> str:
        text, query = ctypes.c_char_p(), "dnnl_query_impl_info_str"
        self._engine.dnnl("dnnl_primitive_desc_query", self.handle, query, 0, ctypes.byref(text))
        return (text.value or b"").decode()

    @property
    def is_reference(self) -> bool:
        """A slow, plain kernel. It may hide behind a fast wrapper, as in `jit:conv+ref:any`."""
        return re.search(r"(?<![a-z])ref(?![a-z])", self.name) is not None

    @cached_property
    def operands(self) -> dict[str, Operand]:
        """By role, all that this implementation reads or writes."""
        names = _NAMES | dict(self.plan.names)
        if self.plan.primitive == "batch_normalization_backward":
            del names["SHIFT"]  # described, yet refused as an argument
        every = {role: Operand(name, self._descriptor(role)) for role, name in names.items()}
        # Not by size, which the library gives as zero for a window on a larger tensor.
        used = {role: each for role, each in every.items() if self._engine.shape(each.descriptor)}
        return used | self._of_attributes

    def launcher(self, memories: Mapping[str, int]) -> Launch:
        """Its call, on the memories of `operands`, by role."""
        return self._engine.launcher(self.handle, memories, self._cleanup)

    def _descriptor(self, role: str) -> int:
        query = ("dnnl_query_exec_arg_md", argument_number(role))
        descriptor: int = self._engine.dnnl("dnnl_primitive_desc_query_md", self.handle, *query)
        return descriptor
