"""Help, wrong usage, and the texts that are made from the tables of options."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def commands_of(unbraid):
    listing = unbraid("--help").stdout.split("Commands:")[1].split("Examples:")[0]
    return re.findall(r"^  (\w+)", listing, re.M)


def options_of(unbraid, command):
    return re.findall(r"^  (?:-\w, )?(--[\w-]+)", unbraid(f"{command} --help").stdout, re.M)


def test_version(unbraid):
    assert re.fullmatch(r"unbraid \d+\.\d+\.\d+\n", unbraid("--version").stdout)


def test_no_arguments_give_the_help(unbraid):
    assert unbraid("", 2).stderr == unbraid("--help").stdout


def test_examples_in_the_help_are_understood(unbraid):
    for command in commands_of(unbraid):
        text = unbraid(f"help {command}").stdout
        examples = re.findall(rf"^  unbraid ({command} [^>\n]*)", text, re.M)
        assert examples
        for example in examples:
            assert unbraid([*shlex.split(example), "--help"]).stdout == text


def test_docs_and_manual_list_every_command_and_option(unbraid):
    page = (DOCS / "commands.md").read_text()
    manual = unbraid("generate man").stdout.replace("\\-", "-")
    offered = {"--version"}
    for command in commands_of(unbraid):
        assert f"unbraid {command} " in page
        assert f"unbraid {command} " in manual
        offered |= set(options_of(unbraid, command))
    assert set(re.findall(r"--[a-z][\w-]*", page)) == offered
    assert set(re.findall(r"--[a-z][\w-]*", manual)) == offered
    presets = unbraid("simulate --help").stdout.split("Presets:")[1]
    for preset in re.findall(r"^  ([\w-]+)", presets, re.M):
        assert f"`{preset}`" in page


@pytest.mark.skipif(not shutil.which("groff"), reason="needs groff")
def test_manual_is_valid_roff(unbraid):
    page = unbraid("generate man").stdout
    done = subprocess.run(["groff", "-man", "-ww", "-z"], input=page.encode(), capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_bash_completes(unbraid):
    script = unbraid("generate bash").stdout

    def offers(*words):
        call = f"COMP_WORDS=(unbraid {shlex.join(words)}); COMP_CWORD={len(words)}; _unbraid"
        text = f'{script}\n{call}; echo "${{COMPREPLY[@]}}"'
        return subprocess.check_output(["bash", "-c", text], text=True).split()

    assert offers("s") == ["separate", "simulate", "score"]
    assert offers("clean", "--") == options_of(unbraid, "clean")
    assert offers("fit", "--algorithm", "me") == ["metropolis", "mean-field"]
    assert offers("fit", "--init", "") == []


@pytest.mark.skipif(not shutil.which("zsh"), reason="needs zsh")
def test_zsh_is_given_every_option(unbraid):
    setup = "_arguments() { print -l -- $@ }; words=(unbraid fit ''); CURRENT=3\n"
    text = subprocess.check_output(
        ["zsh", "-fc", setup + unbraid("generate zsh").stdout], text=True
    )
    assert re.findall(r"^(--[\w-]+)\[", text, re.M) == options_of(unbraid, "fit")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("unmix x.npy", '"unmix" is not a command'),
        ("--json fit", "options follow the command"),
        ("fit -o m.json", "too few arguments"),
        ("fit x.npy", "-o is missing"),
        ("score a b c", "too many arguments"),
        ("fit x.npy -o", "-o needs a value"),
        ("fit x.npy -o m.json --fast", "unknown option --fast"),
        ("fit x.npy -o m.json -z", "unknown option -z"),
        ("fit x.npy -o m.json --json=1", "--json takes no value"),
        ("fit x.npy -o m.json --remove 1", "--remove is not an option of fit"),
        ("apply model.json x.npy --states s.npy", "--states is not an option of apply"),
        ("fit x.npy -o m.json --model ica", "auto, independent, factorial, coupled"),
        ("fit x.npy -o m.json --sources 0", "--sources must be at least 1"),
        ("fit x.npy -o m.json --sources 2.5", "whole number"),
        ("fit x.npy -o m.json --states 2,99", "--states must be at most 32"),
        ("fit x.npy -o m.json --states 2,,3", "--states takes"),
        ("fit x.npy -o m.json --tolerance nan", "--tolerance takes a number"),
        ("fit x.npy -o m.json --seed -1", "--seed takes"),
        ("fit x.npy -o m.json --fix mixing", "--init"),
        ("fit x.npy -o m.json --init model.json --fix all", "mixing, noise, sources, mean"),
        ("fit x.npy -o m.json --highpass 1", "--rate"),
        ("fit x.npy -o sources.npy", "is not a .json file"),
        ("apply model.json x.npy", "needs an output"),
        ("apply model.json x.npy -o s.xyz", "extension"),
        ("apply model.json x.npy -o s.npy --states-out s.npy", "both named"),
        ("clean model.json x.npy -o c.npy --remove 4", "sources are 0 to 3"),
        ("clean model.json x.npy -o c.npy --remove 2-1", "numbers and ranges"),
        ("clean model.json x.npy -o c.npy --remove 0 --remove 1", "given twice"),
        ("clean model.json x.npy -o c.npy --remove 0 --keep 1", "not both"),
        ("clean model.json x.npy -o ./x.npy --remove 0", "never overwritten"),
        ("separate x.npy --format xyz", "extension"),
        ("simulate --preset nothing -o d", "choose from demo"),
        ("simulate model.json --preset demo -o d", "either"),
        ("simulate model.json -o .", "never overwritten"),
    ],
)
def test_wrong_usage(unbraid, mixture, line, cause):
    unbraid.refuses(line, 2, cause)
