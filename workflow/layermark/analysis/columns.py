"""The columns of results.csv, in their order, with the meanings that the manual prints."""

from typing import NamedTuple


class Column(NamedTuple):
    heading: str  # or several, with spaces between, that share a type and a meaning
    kind: type
    meaning: str

    @property
    def names(self) -> list[str]:
        return self.heading.split()


# A new column goes at the end, for scripts that read the others by position.
RESULT_COLUMNS = (
    Column(
        "case",
        str,
        "The case's id, made from its layer, mode, precision and layout. It is the same on every "
        "machine and in every release.",
    ),
    Column("name", str, "The names of the layers that this row stands for, joined by `;`."),
    Column(
        "count",
        int,
        "How many layers this row stands for. Weight a sum by it. It is 0 for a whole network, "
        "for a conversion, and for a part that was measured only to be set beside its whole.",
    ),
    Column("layer", str, "The layer's type."),
    Column("params", str, "The layer with its keys, as `bench` takes it."),
    Column("mode backend precision layout", str, "The values of those axes."),
    Column("n c d h w", int, "The input's shape. `d` is empty in 2-D."),
    Column("threads", int, "The threads of a CPU backend."),
    Column("cache algorithm", str, "The values of those axes."),
    Column("workspace_limit", int, "The value of that axis, in bytes."),
    Column("device", str, "The device that was asked for, such as `cpu` or `gpu`."),
    Column("status", str, "What became of the run. Only an `ok` row has a time."),
    Column("reason", str, "Why the row has no time, or what went wrong with other kernels."),
    Column("flags", str, "Warnings about the time, joined by `;`."),
    Column("median_us", float, "The time: the median of the rounds' medians, in microseconds."),
    Column("min_us", float, "The fastest sample."),
    Column("ci_low_us ci_high_us", float, "The 95% confidence interval of `median_us`."),
    Column("rounds samples", int, "How many rounds were taken, and how many samples in all."),
    Column("flops bytes", int, "The arithmetic and the least memory traffic, from the shapes."),
    Column("tflops gb_per_s", float, "`flops` and `bytes` over `median_us`, in TFLOP/s and GB/s."),
    Column("implementation", str, "The kernel that ran, as the library names it."),
    Column("workspace_bytes", int, "That kernel's scratch memory."),
    Column("error_ratio", float, "The observed error over its limit. Above 1, a row is `wrong`."),
    Column("repro", str, "A command that measures this row again."),
    Column("source", str, "The files that the layers came from, joined by `;`."),
    Column("device_name", str, "The hardware."),
    Column("measured_at", str, "When the last round ended, in UTC."),
    Column("sum_of_parts_us", float, "For a network or a fused layer, its parts' total time."),
    Column(
        "deterministic", bool, "False if the library says that equal calls may differ, or two did."
    ),
    Column("floor_us", float, "What the timer reads for a call that does nothing."),
    Column("launch_us", float, "On a GPU, the host's time to make one call. It is in no sample."),
    Column("sm_clock_mhz memory_clock_mhz", float, "A GPU's median clocks while it was timed."),
    Column("energy_uj", float, "The whole board's energy for one call, in microjoules."),
    Column("other_processes", int, "The most other processes that were seen on the GPU."),
    Column("throttle_reasons", str, "Why the GPU lowered its clocks."),
    Column("round_medians_us", str, "Each round's median, joined by `;`."),
    Column("relative_error", float, "The relative L2 error of the worst output."),
    Column(
        "min_over_median",
        str,
        "Each round's fastest sample over its median, joined by `;`. Far below 1, the round was "
        "disturbed.",
    ),
    Column("contender", str, "The contender's name. For a plain backend, it is the backend's."),
    Column("pairing", str, "A mark that is equal in all the rows that took turns together."),
    Column("paired_us", str, "The row's time in each round in which it took turns, joined by `;`."),
    Column("weights", str, "The format of the weights, if the layer has that key."),
    Column("group_size", int, "How many weights share a scale. If empty, each output has one."),
)
