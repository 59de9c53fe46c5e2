"""What a user types after `layermark run`, and configs that must be refused quickly."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from snakemake.cli import parse_config

from layermark.cli.run import run, sort_arguments
from layermark.config.keys import as_typed, load_config
from layermark.config.yaml_nodes import Node
from layermark.core.errors import BadInput


@pytest.mark.parametrize(
    ("typed", "files", "targets", "others"),
    [
        ("--configfile f.yaml figures", "f.yaml", "figures", ""),
        ("--configfile=f.yaml figures -n", "f.yaml", "figures", "-n"),
        (
            "--configfiles a.yml b.json results/x/results.csv",
            "a.yml b.json",
            "results/x/results.csv",
            "",
        ),
        ("--configfile mine results/x/used.yaml", "mine results/x/used.yaml", "", ""),
        ("--configfile a.yaml -R retry --configfile b.yaml all", "b.yaml", "all", "-R retry"),
        ("--config label=a counters -F", "", "counters", "--config label=a -F"),
        ("figures --config label=a", "", "", "figures --config label=a"),
    ],
)
def test_a_target_is_taken_for_no_config_or_setting(typed, files, targets, others):
    expected = (list(map(Path, files.split())), targets.split(), others.split())
    assert sort_arguments(typed.split()) == expected


@pytest.mark.parametrize("setting", ["label", "n=1", "2x=1"])
def test_a_setting_that_snakemake_would_answer_with_a_traceback_is_refused(setting):
    with pytest.raises(BadInput, match=f"--config takes KEY=VALUE.* not '{setting}'"):
        sort_arguments(["--config", setting])


@pytest.mark.parametrize("label", ["3.10", "007", "1_000", "1e3", "True", "nan", "'2.0'", "a"])
def test_a_setting_keeps_the_text_that_was_typed(label, tmp_path):
    words = [f"label={label}", "rounds=2", "layers=[softmax c=2]"]
    config = load_config([], as_typed(parse_config(words), words), tmp_path / "none.yaml")
    assert (config.label, config.rounds) == (label.strip("'"), 2)


def multiplied(level):
    lines = ["- &a0 {type: softmax, c: 2}"]
    lines += [f"- &a{n + 1} {level.format(', '.join([f'*a{n}'] * 10))}" for n in range(8)]
    return "\n".join(lines)


@pytest.mark.parametrize("key", ["layers", "figures"])
@pytest.mark.parametrize(
    "entries",
    [
        multiplied("[{}]"),
        multiplied("{{<<: [{}]}}"),
        f"- &a {{type: softmax, c: {list(range(1, 900))}}}" + "\n- *a" * 1000,
    ],
    ids=["aliases", "merges", "one large entry"],
)
def test_aliases_cannot_multiply_a_config_past_its_limit(key, entries):
    with pytest.raises(BadInput, match=r"c.yaml, line \d+: with its aliases written out.* 2 MiB"):
        Node.parse(f"{key}:\n{entries}", "c.yaml")


def test_a_long_chain_of_merges_is_read_and_a_circle_is_refused():
    chain = ["- &a0 {c: 0, h: 7}", *(f"- &a{n + 1} {{<<: *a{n}, c: {n + 1}}}" for n in range(50))]
    last = Node.parse("\n".join(chain), "c.yaml").items()[-1].mapping()
    assert {key: node.text() for key, node in last.items()} == {"c": "50", "h": "7"}
    with pytest.raises(BadInput, match="line 2: a YAML alias refers to a value that contains"):
        Node.parse("layers:\n- &a {<<: *a}", "c.yaml")


@pytest.mark.parametrize("flag", ["--profile profiles/slurm", "--profile=profiles/slurm/"])
def test_the_slurm_profile_without_its_plugin_says_what_to_install(flag, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [])
    monkeypatch.setattr("layermark.cli.run.hand_over", lambda *_, **__: None)
    monkeypatch.setattr("layermark.cli.run.find_spec", lambda _: None)
    with pytest.raises(BadInput, match="pip install snakemake-executor-plugin-slurm"):
        run(SimpleNamespace(args=[*flag.split(), "--dry-run"]))
