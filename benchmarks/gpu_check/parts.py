"""The parts of the check, most informative first. Each is a command with a folder of its own."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from benchmarks.command import LAYERMARK
from benchmarks.gpu_check.wheels import CHECKOUT

BACKENDS = ("cudnn", "miopen", "cudnn_graph", "torch", "cupy")
REHEARSED = ("onednn",)  # on the CPU

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Part:
    name: str
    # From its folder, and the seconds within which it should stop by itself.
    command: Callable[[Path, int], Command]
    first_seconds: int  # of its first slice, which is short so that every part gets an early one
    needs: Sequence[str] = ()  # backends
    module: str = ""  # a Python package that it needs
    resumes: bool = True

    def obstacle(self, backends: Sequence[str]) -> str:
        """Why this machine cannot run it, if it cannot."""
        if lacking := [name for name in self.needs if name not in backends]:
            return f"needs the backend {' and '.join(lacking)}"
        return f"needs the package {self.module}" * bool(self.module and not find_spec(self.module))


def parts(backends: Sequence[str], *, rehearse: bool) -> list[Part]:
    """For the backends that work. A rehearsal runs the same commands on a few small CPU cases."""
    device = "cpu" if rehearse else "gpu"

    def module(name: str, *arguments: str) -> Callable[[Path, int], Command]:
        start = (sys.executable, "-m", name, *arguments)
        return lambda out, seconds: (*start, "--out", out, "--seconds", str(seconds))

    def verify(what: str, *names: str) -> Callable[[Path, int], Command]:
        return module(
            "benchmarks.gpu_check.verify", what, device, *names, *["--limit=1"] * rehearse
        )

    def conformance(name: str) -> Part:
        return Part(f"conformance-{name}", verify("conformance", name), 90, [name])

    def peers(goal: str, seconds: int) -> Part:
        rounds = "--rounds=2" if goal == "speed" else "--rounds=1"
        small = ("--shapes=convolution n=1 c=8 h=8 w=8 num_output=8 kernel_size=3",)
        sizes = (*small, "--tensor-mib=1", "--mode=forward", rounds) if rehearse else ()
        command = module("benchmarks.peers", f"--device={device}", f"--goal={goal}", *sizes)
        return Part(goal, command, seconds, () if rehearse else ["torch", "cudnn"], module="torch")

    def study(out: Path, _: int) -> Command:
        config = ("--configfile", CHECKOUT / "config/config.yaml", "--directory", out)
        small = ("rounds=1", "ceilings=false", "layers=[softmax n=1 c=8]", "backends=[numpy]")
        sizes = (*small, "batch_sizes=[1]", "--until", "tabulate") if rehearse else ()
        return (*LAYERMARK, "run", *config, "--config", f"label={device}", *sizes)

    def tests(out: Path, _: int) -> Command:
        is_amd = "miopen" in backends
        files = [
            f for f in CHECKOUT.glob("tests/*/*_hardware.py") if ("miopen" in f.parts) == is_amd
        ]
        # Conformance has parts of its own, in which a crash costs only one case.
        selection = ("-m", "amd_gpu" if is_amd else "gpu", "-k", "not conforms")
        output = ("-q", "--tb=short", "-p", "no:cacheprovider", f"--junitxml={out / 'junit.xml'}")
        only_listed = ["--collect-only"] * rehearse
        return (sys.executable, "-m", "pytest", *sorted(files), *selection, *output, *only_listed)

    first, *others = backends
    return [
        conformance(first),
        peers("timer", 90),
        Part("doubts", verify("doubts", *backends), 180),
        *map(conformance, others),
        peers("bandwidth", 120),
        Part("study", study, 300, module="snakemake"),
        peers("speed", 240),
        Part("tests", tests, 450, module="pytest", resumes=False),
    ]
