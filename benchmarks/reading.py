"""How fast a long log is read, and how soon input past a limit is refused."""

import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.command import LAYERMARK, cost_of

LINES, SHAPES = 1_000_000, 300
_ONLY_LINES = "import sys; print(sum(1 for _ in open(sys.argv[1])))"


def _miopen(number: int) -> str:
    return (
        f"MIOpen(HIP): Command [LogCmdConvolution] ./bin/MIOpenDriver convfp16 -n 32 "
        f"-c {8 + number % SHAPES} -H 56 -W 56 -k 64 -y 3 -x 3 -p 1 -q 1 -u 1 -v 1 -l 1 -j 1 "
        "-m conv -g 1 -F 1 -t 1"
    )


def _onednn(number: int) -> str:
    return (
        "onednn_verbose,v1,primitive,exec,cpu,convolution,jit:avx512_core,forward_training,"
        "src:f32:a:blocked:acdb::f0 wei:f32:a:blocked:Acdb16a::f0 bia:undef::undef::: "
        "dst:f32:a:blocked:acdb::f0,attr-scratchpad:user,alg:convolution_direct,"
        f"mb32_ic{8 + number % SHAPES}oc64_ih56oh56kh3sh1dh0ph1_iw56ow56kw3sw1dw0pw1,{number / 1e5}"
    )


def _past_the_limits(folder: Path) -> dict[str, tuple[str, ...]]:
    (folder / "layers.txt").write_text("softmax c=10\n" * 200_001)
    (folder / "large.txt").write_text("softmax c=10\n" * 1_400_000)
    sizes = ",".join(map(str, range(1, 2001)))
    return {
        "200,001 layers": ("inspect", str(folder / "layers.txt")),
        "17 MiB of text": ("inspect", str(folder / "large.txt")),
        "a matrix of 696,000 runs": ("bench", "resnet50", "--batch-size", sizes),
        "a tensor of 2^60 elements": ("bench", "bypass n=1073741824 c=1073741824"),
    }


def main() -> None:
    makers: dict[str, Callable[[int], str]] = {"MIOpen": _miopen, "oneDNN": _onednn}
    with TemporaryDirectory() as name:
        log = Path(name, "log")
        for library, line in makers.items():
            with log.open("w") as file:
                file.writelines(f"{line(number)}\n" for number in range(LINES))
            bare, _ = cost_of(sys.executable, "-c", _ONLY_LINES, str(log))
            seconds, megabytes = cost_of(*LAYERMARK, "inspect", str(log))
            print(
                f"{library}'s log, {log.stat().st_size / 1e6:.0f} MB: {seconds:.1f} s, "
                f"{megabytes:.0f} MB; {seconds / bare:.0f} times as long as counting its lines"
            )
        start, _ = cost_of(*LAYERMARK, "--version")
        for what, arguments in _past_the_limits(Path(name)).items():
            seconds, _ = cost_of(*LAYERMARK, *arguments, status=2)
            print(f"Refusing {what}: {seconds:.1f} s; {seconds / start:.1f} times the start-up")


if __name__ == "__main__":
    main()
