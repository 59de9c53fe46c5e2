"""`advise` and `bench --whole` in the terminal."""

import math
from typing import TextIO

from layermark.analysis.accounting import Account
from layermark.analysis.advice import Advice, Finding
from layermark.analysis.estimate import is_informative
from layermark.analysis.labels import first_of
from layermark.analysis.sheets import printable
from layermark.report.numbers import TIMES, counted, format_time
from layermark.report.text_table import console_for, print_table

_MOST_OPERATORS, _MOST_LAYERS = 6, 8
_LEAST_ERROR, _LEAST_SHARE = 1e-4, 0.0005


def _say(file: TextIO | None, *lines: str) -> None:
    console = console_for(file)
    for line in lines:  # an indented line is code, which must stay whole to be copied
        console.print(printable(line), soft_wrap=line.startswith("    "))


def print_advice(advice: Advice, file: TextIO | None = None) -> None:
    _say(
        file, f"Advice for {advice.workload or 'the model'}. {advice.baseline}", *advice.remarks, ""
    )
    objection = advice.criteria.objection
    recommended = [each for each in advice.ranked if not objection(each)]
    for number, each in enumerate(recommended, 1):
        gain = f"a speed-up of {each.measured} in the race"
        moved = f"the outputs moved by {_error(each)}" if _error(each) else "no output was compared"
        _say(file, f"{number}. {each.change}: {gain}, and {moved}.", f"    {each.how}", "")
    still_open = [e for e in advice.ranked if objection(e) and advice.criteria.is_open(e)]
    if not recommended:
        is_sure = not (still_open or advice.remarks)
        _say(file, "Nothing is worth changing." if is_sure else "No change is proven.", "")
    for each in (each for each in still_open if each.predicted and not each.measured):
        gain = f"{each.predicted:.2f}{TIMES}"
        _say(file, f"Predicted only: {each.change}, {gain}.", f"    {each.how}", "")
    if rows := [
        (
            each.change,
            f"{each.predicted:.2f}" if each.predicted else "",
            each.predicted_by,
            each.measured,
            _error(each),
            objection(each) or "recommended",
        )
        for each in advice.ranked
    ]:
        headers = ("change", "predicted", "by", "raced (95% interval)", "output error", "verdict")
        print_table(headers, rows, (1, 3, 4), ("by",), file)
    if recommended:
        _say(
            file,
            "",
            "These are alternatives, each against the model as it is. The error is relative, in "
            "the L2 norm, on the example inputs: check the accuracy on your own data.",
        )


def _error(finding: Finding) -> str:
    if (error := finding.output_error) is None:
        return ""
    if 0 < error < _LEAST_ERROR:
        return f"under {_LEAST_ERROR:.2%}"
    return (
        "unbounded" if error == math.inf else f"{100 * error:.2g}%" if error < 1 else f"{error:.0%}"
    )


def print_account(account: Account, file: TextIO | None = None) -> None:
    whole, profile = account.whole_us, account.profile_us or 1
    _say(file, "", f"The whole model ({account.title}) takes {format_time(whole)}.")
    for contender, rounds in account.layer_rounds.items():
        (share, *ends), untimed = account.share_of_whole(contender), sum(not r for r in rounds)
        lacking = f" Incomplete: it has no time for {counted(untimed, 'layer')}." * bool(untimed)
        interval = f" ({ends[0]:.0%} to {ends[1]:.0%})" if ends and is_informative(*ends) else ""
        in_turns = f"Round by round, its layers on {contender} sum to {share:.0%}{interval} of that"
        _say(file, f"{in_turns}.{lacking}")
    if account.page_faults:
        _say(
            file,
            f"Each call of the model has {account.page_faults:,.0f} page faults, which a layer "
            "alone mostly escapes. `layermark advise` tries a remedy.",
        )
    if account.has_tf32:
        _say(file, "By default the runtime may use tf32 on this card, and f32 layers never do.")
    _say(
        file,
        f"The runtime's own profile has {format_time(account.profile_us)} in operators, and the "
        f"layers that were timed stand for {account.coverage:.1%} of it.",
    )
    if account.workless_share >= _LEAST_SHARE:
        _say(file, f"Nodes for shapes, reshapes and constants take {account.workless_share:.1%}.")
    missing = [f"{name} {time / profile:.1%}" for name, time in account.missing_us.items()]
    if missing:
        more = f" and {len(missing) - _MOST_OPERATORS} more" * (len(missing) > _MOST_OPERATORS)
        _say(file, f"Missing, by operator: {', '.join(missing[:_MOST_OPERATORS])}{more}.")
    if account.is_busy:
        _say(file, "The machine was too busy for the runtime's kernels to be compared with ours.")
    elif shortfalls := account.shortfalls[:_MOST_LAYERS]:
        _say(file, "Layers that take the runtime longer than the best kernel takes alone:")
        rows = (
            (
                first_of(each.names),
                *map(format_time, (each.runtime_us, each.best_us)),
                each.contender,
                each.layer,
            )
            for each in shortfalls
        )
        print_table(("name", "in the model", "best", "on", "keys"), rows, (1, 2), ("keys",), file)
    else:
        _say(file, "No layer takes the runtime clearly longer than the best kernel takes alone.")
