import errno
import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from unittest import mock

import pytest
import typer

import cli
from discnn.run import Run
from eval.commands.output import show_scores
from tests.discnn.gallery import shop
from tests.toys import TINY

SMALL = [part for key, value in TINY.items() for part in ("--set", f"{key}={value}")]


def imported_by(code):
    script = f"import sys\ntry:\n    {code}\nfinally:\n    print(*sys.modules, file=sys.stderr)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr.split()
    )


def test_help_and_the_data_commands_do_not_import_torch(toys):
    assert not {"torch", "pandas"} & imported_by("import cli; cli.app(['--help'])")
    assert "torch" not in imported_by(f"import cli, pairs.audit, pairs.render; cli.app(['pairs', r'{toys}'])")


def test_loading_a_model_imports_neither_eval_nor_cli(trained):
    assert not {"eval", "cli"} & imported_by(f"import discnn; discnn.load(r'{trained.folder}')")


def test_the_demo_runs_beside_a_users_own_eval_pairs_and_cli(tmp_path):
    for name in ("eval", "pairs", "cli"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the user\\'s file was imported')")
    command = [Path(sys.executable).with_name("discnn"), "demo", "--images", "176", "--steps", "3"]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    assert (tmp_path / printed.split()[-1]).read_text().startswith("<!doctype html>")


def test_json_is_all_that_standard_output_holds(command, toys, trained):
    def output(*arguments):
        code, out, _ = command(*arguments, "--json")
        assert code == 0
        return json.loads(out)

    assert output("inspect", toys) == {
        "format": "folders",
        "images": 72,
        "categories": 3,
        "objects": 12,
        "problems": [],
    }
    assert output("pairs", toys, "--scheme", "gaps:1,2") == {"labels": 2, "pairs": 12 * 9, "images": 72}
    assert output("evaluate", trained.folder).keys() == trained.read_metrics().keys()
    found = output("retrieve", trained.folder, "--query", toys / "red/red0/0.png", toys / "red/red0/1.png", "-k", 2)
    assert [len(query["neighbours"]) for query in found] == [2, 2]


def test_train_uses_the_store_that_prepare_filled(command, toys, tmp_path):
    store = Path(command("prepare", toys, "--size", 16)[1].split()[-1])
    written = store.stat().st_mtime_ns
    stores = set(store.parent.parent.iterdir())
    assert command("train", toys, "--out", tmp_path, *SMALL)[0] == 0
    assert store.stat().st_mtime_ns == written and set(store.parent.parent.iterdir()) == stores


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--recipe", "quik"], "Did you mean 'quick'"),
        (["--set", "learning_rate=1"], "learning_rate"),
        (["--set", "lr"], "KEY=VALUE"),
        (["--method", "triplet"], "triplet"),
        (["--scheme", "gaps:50"], "yields no pair"),
        (["--scheme", "ilab-18"], "camera and rotation"),
        (["--steps", 5, "--epochs", 1], "not both"),
        (["--batch", 0], "batch=0"),
        (["--size", 99_999], "1024"),
        (["--backbone", "alexnet"], "--size 67"),
        (["--device", "tpu"], "--device tpu"),
        (["--format", "eth80"], "car1-090-022"),
        (["--trial", 2], "--test-instances"),
        (["--method", "shared"], "pose"),
    ],
)
def test_a_mistake_ends_with_code_2_and_leaves_nothing(command, toys, tmp_path, flags, cause):
    code, out, err = command("train", toys, "--out", tmp_path / "run", *flags)
    assert (code, out) == (2, "") and cause in err
    assert not (tmp_path / "run").exists()


def test_an_empty_or_missing_folder_is_named(command, tmp_path):
    for arguments, cause in [
        (("inspect", tmp_path), "holds no images"),
        (("pairs", tmp_path / "gone"), "does not exist"),
        (("report", tmp_path), "not a run folder"),
        (("evaluate", tmp_path), "neither a run nor a gallery"),
        (("export", tmp_path / "gone", "--out", tmp_path / "copy"), "does not exist"),
    ]:
        code, _, err = command(*arguments)
        assert code == 2 and cause in err and str(arguments[1]) in err


def test_the_quick_help_is_the_whole_programs(command):
    assert command("--help")[1] == command("--help", "train")[1]


def every_command():
    commands = typer.main.get_command(cli.app).commands
    return {f"gallery {name}": one for name, one in commands.pop("gallery").commands.items()} | commands


def test_the_help_lists_every_command_once_and_cuts_no_summary_short(command):
    printed, commands = command("--help")[1], every_command()
    assert sorted(re.findall(r"^  (\w+(?: \w+)?)  ", printed, re.M)) == sorted(commands)
    for one in commands.values():
        assert "".join(one.help.splitlines()[0].split()) in "".join(printed.split())


def test_every_option_has_help():
    options = [(name, part) for name, one in every_command().items() for part in one.params]
    assert not [(name, part.name) for name, part in options if part.param_type_name == "option" and not part.help]


def test_the_version_is_the_projects(command):
    project = tomllib.loads(Path(cli.__file__).with_name("pyproject.toml").read_text("utf-8"))["project"]
    assert command("--version") == (0, f"discnn {project['version']}\n", "")


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("predict GALLERY a.jpg", "identify GALLERY"),
        ("retrieve GALLERY", "identify GALLERY"),
        ("retrieve RUN --against GALLERY", "identify GALLERY"),
        ("score GALLERY photos", "evaluate GALLERY"),
        ("report GALLERY", "evaluate GALLERY"),
        ("finetune GALLERY photos --out new", "gallery add GALLERY"),
        ("embed GALLERY photos --out new.npz", "train"),
        ("neurons GALLERY", "train"),
        ("gallery add new photos --model GALLERY", "train"),
        ("identify RUN a.jpg", "predict RUN"),
        ("identify MODEL a.jpg", "predict MODEL"),
        ("retrieve RUN --gallery RUN", "--against RUN"),
        ("serve RUN", "--model RUN"),
        ("gallery add RUN photos", "finetune RUN"),
        ("gallery list RUN", "--model RUN"),
        ("gallery remove RUN milk", "--model RUN"),
        ("gallery calibrate RUN photos", "--model RUN"),
    ],
)
def test_a_run_given_for_a_gallery_or_the_reverse_names_a_command_that_parses(
    command, trained, tmp_path, monkeypatch, line, advice
):
    monkeypatch.chdir(tmp_path)
    paths = {"GALLERY": shutil.copytree(shop.STORED, "my shop"), "RUN": trained.folder, "MODEL": trained.model}
    code, out, said = command(*(paths.get(word, word) for word in line.split()))
    assert (code, out) == (2, "") and [path.name for path in tmp_path.iterdir()] == ["my shop"]
    assert shlex.join(str(paths.get(word, word)) for word in advice.split()) in said
    commands = every_command()
    for name, words in re.findall(r": discnn ((?:gallery )?\w+) (.*)", said):
        commands[name].make_context(name, shlex.split(words))


@pytest.mark.parametrize("error", [MemoryError(), OSError(errno.ENOSPC, "No space left on device", "file")])
@pytest.mark.parametrize(
    ("line", "memory", "disk"),
    [
        ("train photos --out run", ["--batch", "--size"], ["--resume"]),
        ("prepare photos", ["--size"], []),
        ("gallery add shop photos", [], []),
        ("identify shop a.jpg", [], []),
    ],
)
def test_a_shortage_recommends_only_the_commands_own_options(command, monkeypatch, error, line, memory, disk):
    monkeypatch.setattr("discnn.config.plugins.import_files", mock.Mock(side_effect=error))
    code, _, said = command(*line.split(), "--import", "own.py")
    cause, options = ("Out of memory", memory) if isinstance(error, MemoryError) else ("Make room", disk)
    assert code == 2 and cause in said and re.findall(r"--\w+", said) == options


def test_plain_scores_are_the_few_main_ones_and_say_where_the_rest_is(command, toys, trained, tmp_path):
    run = Run(shutil.copytree(trained.folder, tmp_path / "run"))
    for words in (["report", run.folder], ["evaluate", run.folder], ["score", run.folder, toys]):
        figures, rest = command(*words)[1].split("\n\n")
        shown = {line.split()[0]: float(line.split()[1]) for line in figures.splitlines()}
        whole = run.read_metrics() if words[0] == "report" else json.loads(command(*words, "--json")[1])
        assert "recall_at_1" in shown and len(shown) <= 6 and len(shown) < len(whole)
        assert shown == pytest.approx({name: whole[name] for name in shown}, abs=1e-4)
        assert f"All {len(whole)} metrics: {run.metrics if words[0] == 'report' else 'add --json'}" in rest


def test_without_test_scores_those_of_validation_are_shown_beside_the_untrained_models(capsys):
    show_scores({"steps": 9, "val_object_accuracy": 0.75, "untrained_val_object_accuracy": 0.5})
    assert re.match(r"val_object_accuracy +0.7500 .*untrained: 0.5000", capsys.readouterr().out)
