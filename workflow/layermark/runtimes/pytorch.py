"""Loads a PyTorch model and its example inputs, the same in every process. This runs its code."""

import atexit
import gc
import inspect
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, redirect_stdout
from functools import partial
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.export.passes import move_to_device_pass

from layermark.core.errors import BadInput, Place
from layermark.core.values import shorten, suggestion
from layermark.runtimes import TorchModel

# The workflow freezes the garbage collector, and Triton would then list its objects as leaks.
atexit.register(gc.unfreeze)

Scope = Callable[[str], AbstractContextManager[object]]


class LoadedModel(NamedTuple):
    module: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    is_exported: bool = False  # if so, `module` is a graph, and `train` and `eval` do not work
    dimensions: tuple[str, ...] = ()  # the parameters of the function that built it

    def run(self) -> Any:
        return self.module(*self.args, **self.kwargs)


def load(model: TorchModel, device: str | None = None) -> LoadedModel:
    """Weights and inputs that the user's code draws from PyTorch's generator are seeded.

    An exported program names a device in its operators, so it is rewritten for `device`.
    """
    with running_users_code(model):
        if model.path and not model.function:
            with model.path.open("rb") as file, warnings.catch_warnings(action="ignore"):
                return _unpacked(torch.export.load(file), device)
        given = _imported(model.path, model.function) if model.path else model.objects
        if isinstance(given, torch.nn.Module) or not callable(given) or _is_program(given):
            return _unpacked(given, device)
        names = tuple(inspect.signature(given).parameters)
        sizes = {name: model.dims[name.lower()] for name in names if name.lower() in model.dims}
        return _unpacked(given(**sizes), device)._replace(dimensions=names)


def saved(model: TorchModel, folder: Path) -> TorchModel:
    """The model in a form that another process can load. Objects are exported into `folder`."""
    if model.path:
        return model
    loaded, path = load(model), folder / "model.pt2"
    with running_users_code(model):
        torch.export.save(torch.export.export(loaded.module, loaded.args, loaded.kwargs), path)
    return TorchModel(path)


def run_by_module(model: LoadedModel, within: Scope) -> Any:
    """Runs the model with each module's work inside `within(path)`, as in `encoder.layer.0`."""
    if model.is_exported:
        return _GraphRunner(model.module, within).run(*model.args, *model.kwargs.values())
    scopes: list[ExitStack] = []

    def enter(path: str, *_: object) -> None:
        scopes.append(ExitStack())
        scopes[-1].enter_context(within(path))

    def leave(*_: object) -> None:
        scopes.pop().close()

    with ExitStack() as hooks:
        for path, module in model.module.named_modules():
            if not isinstance(module, torch.jit.ScriptModule):  # which takes no hooks
                hooks.callback(module.register_forward_pre_hook(partial(enter, path)).remove)
                hooks.callback(module.register_forward_hook(leave, always_call=True).remove)
        return model.run()


class _GraphRunner(torch.fx.Interpreter):  # type: ignore[misc]
    """An exported program has no modules left, but each node knows the one that it came from."""

    def __init__(self, graph: Any, within: Scope) -> None:
        super().__init__(graph)
        self._within = within

    def run_node(self, node: Any) -> Any:
        paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
        with self._within(paths[-1] if paths else ""):
            return super().run_node(node)


@contextmanager
def running_users_code(model: TorchModel) -> Iterator[None]:
    """Seeds the code, keeps its prints out of our output, and reports its errors as bad input."""
    try:
        with redirect_stdout(sys.stderr), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            yield
    except BadInput as error:
        raise BadInput(error.problem, _place(model, error)) from None
    except (Exception, SystemExit) as error:
        first_line = str(error).strip().partition("\n")[0][:300]
        raise BadInput(f"{type(error).__name__}: {first_line}", _place(model, error)) from error


def _place(model: TorchModel, error: BaseException) -> Place:
    """The last line of the user's own file that the error passed through."""
    if not model.path:
        return Place("the PyTorch model")
    frames, own = traceback.extract_tb(error.__traceback__), str(model.path.absolute())
    lines = [frame.lineno for frame in frames if frame.filename == own]
    return Place(str(model.path), lines[-1] if lines else getattr(error, "lineno", None))


def _imported(path: Path, name: str) -> Callable[..., Any]:
    path = path.absolute()
    spec = spec_from_file_location(f"layermark_model_{path.stem}", path)
    if spec is None or spec.loader is None:
        raise BadInput("is not a Python file")
    if str(path.parent) not in sys.path:  # as for a script, so that it can import its neighbours
        sys.path.insert(0, str(path.parent))
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        functions = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        hint = f"; {suggestion(name, functions)}" if functions else ""
        raise BadInput(f"has no function {shorten(name)}{hint}")
    return function


def _is_program(given: object) -> bool:
    return isinstance(given, torch.export.ExportedProgram)


def _unpacked(given: Any, device: str | None) -> LoadedModel:
    if _is_program(given):
        if given.example_inputs is None:
            raise BadInput("was saved without its example inputs, which give the shapes")
        args, kwargs = given.example_inputs
        program = move_to_device_pass(given, device) if device else given
        return LoadedModel(program.module(), args, kwargs, is_exported=True)
    module, *inputs = given if isinstance(given, tuple | list) and given else [given]
    if not isinstance(module, torch.nn.Module) or not inputs:
        found = type(given).__name__
        raise BadInput(f"expected a module and its example inputs, as in `net, (x,)`, not {found}")
    match inputs:
        case [Mapping() as kwargs]:
            return LoadedModel(module, (), dict(kwargs))
        case [tuple() | list() as args]:
            return LoadedModel(module, tuple(args), {})
        case [tuple() | list() as args, Mapping() as kwargs]:
            return LoadedModel(module, tuple(args), dict(kwargs))
    return LoadedModel(module, tuple(inputs), {})
