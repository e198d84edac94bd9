"""Each file that we write and read again, damaged in turn: the result is the same, or an error names the file."""

import errno
import json
import resource
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

import discnn
from discnn.data.dataset import load_data
from discnn.data.feature_cache import cached_features
from discnn.models.inference import embed_source
from discnn.models.model import weights_digest
from discnn.run import Run
from discnn.training.distributed import World
from discnn.training.trainer import Trainer, new_model
from eval.experiment import evaluate, train
from eval.study.folder import claimed
from pairs.errors import InputError
from pairs.fingerprint import fingerprint
from pairs.io import cache, checksums
from pairs.motion.file import read_motion
from pairs.readers import read_source
from tests.toys import film, make_toys, tiny

DAMAGES = st.tuples(st.sampled_from(["cut", "zero", "flip"]), st.floats(0, 1, exclude_max=True), st.integers(0, 7))


def damaged(content, kind, where, bit):
    at = int(where * len(content))
    if kind == "cut":
        return content[:at]
    part = bytes(len(content[at : at + 512])) if kind == "zero" else bytes([content[at] ^ 1 << bit])
    return content[:at] + part + content[at + len(part) :]


class Work:
    """A run, a study's folder and a filled cache, and each way of reading them."""

    def __init__(self, root):
        self.root, self.toys = root, make_toys(root / "toys", objects=2)
        film(root / "films/mug.mp4", [np.full((16, 16, 3), 40 * number, np.uint8) for number in range(4)])
        self.run = train(self.toys, root / "run", tiny(steps=2))
        self.model = discnn.load(self.run)
        self.data, self.settings = load_data(self.toys, tiny(steps=2))

    def resume(self):
        model = new_model(self.data, Run.open(self.run).read_settings(), resuming=True)
        trainer = Trainer(self.run, model, self.data, World())
        moments = [one["exp_avg"].tolist() for one in trainer.checkpoint.optimizer.state.values()]
        return weights_digest(model.network.state_dict()), moments, trainer.progress, model.settings

    def load(self):
        model = discnn.load(self.run)
        return weights_digest(model.network.state_dict()), model.labels, model.settings

    def manifest(self):
        return self.run.read_manifest().to_csv()

    def metrics(self):
        return self.run.read_metrics()

    def study(self):
        with claimed(self.root / "study", [(self.toys, self.settings)], {}):
            return (self.root / "study/study.toml").read_text()

    def pixels(self):
        store = load_data(self.toys, self.settings)[0].store
        return store.images.tobytes(), store.failures, store.checksum

    def features(self):
        return cached_features(self.model, load_data(self.toys, self.settings)[0].store).tobytes()

    def codes(self):
        return embed_source(self.model, self.toys).embeddings.identity.tobytes()

    def digests(self):
        return fingerprint(self.data.manifest)

    def frames(self):
        return read_source(self.root / "films").manifest.to_csv()

    def listing(self):
        return sorted(entry["name"] for entry in cache.entries())

    def files(self, pattern):
        """Those of a pattern, where ``KIND:`` stands for the cache's entry of that kind."""
        kind, _, name = pattern.rpartition(":")
        entries = [Path(cache.cache_folder(), one["name"]) for one in cache.entries() if one.get("kind") == kind]
        return sorted(file for folder in (entries if kind else [self.root]) for file in folder.glob(name))


READERS = {
    "run/config.toml": Work.resume,
    "run/.config.toml.sha256": Work.resume,
    "run/checkpoint.pt": Work.resume,
    "run/model.safetensors": Work.load,
    "run/split.csv": Work.manifest,
    "run/metrics.json": Work.metrics,
    "study/study.toml": Work.study,
    "pixels:*.pixels": Work.pixels,
    "pixels:.*.pixels.sha256": Work.pixels,
    "pixels:[0-9a-f][0-9a-f]??????????????????????.json": Work.pixels,
    "pixels:*.npy": Work.features,
    "codes:*.npz": Work.codes,
    "digests:[0-9a-f][0-9a-f]??????????????????????.json": Work.digests,
    "frames:[0-9a-f][0-9a-f]??????????????????????.json": Work.frames,
    "frames:about.json": Work.listing,
}


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    root = tmp_path_factory.mktemp("damage")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DISCNN_CACHE", str(root / "cache"))
        made = Work(root)
        made.expected = {read: read(made) for read in dict.fromkeys(READERS.values())}
        yield made


@pytest.mark.parametrize("pattern", READERS)
@settings(max_examples=8)
@given(damage=DAMAGES)
@example(damage=("flip", 0.004, 0))  # within a header
@example(damage=("flip", 0.5, 0))
def test_a_damaged_file_is_rebuilt_or_named(work, pattern, damage):
    file, read = work.files(pattern)[0], READERS[pattern]
    content = file.read_bytes()
    file.write_bytes(damaged(content, *damage))
    try:
        assert read(work) == work.expected[read]
    except InputError as error:
        assert ":" not in pattern, "what is in the cache must be made again"
        assert file.name in str(error)
    finally:
        file.write_bytes(content)


def test_an_edited_class_name_is_noticed(work, tmp_path):
    (tmp_path / "m.safetensors").write_bytes(work.run.model.read_bytes().replace(b"green", b"greed", 1))
    with pytest.raises(InputError, match="labels or settings"):
        discnn.load(tmp_path / "m.safetensors")


def test_damaged_scores_are_worked_out_again(work, tmp_path, command):
    run = Run(shutil.copytree(work.run.folder, tmp_path / "run"))
    good = run.read_metrics()
    run.metrics.write_text(json.dumps(good | {"probe_category_from_identity": 7}))
    assert "probe_category_from_identity" not in evaluate(run.folder)
    assert command("report", run.folder)[0] == 0
    assert run.read_metrics()["probe_category_from_identity"] == good["probe_category_from_identity"]


def test_a_large_file_is_read_through_only_once_touched(tmp_path, monkeypatch):
    monkeypatch.setattr(checksums, "_MOST_BYTES_ALWAYS_READ", 3)
    checksums.write_checked(file := tmp_path / "large", "content")
    with monkeypatch.context() as patch:
        patch.delattr(checksums, "sha256")
        assert checksums.is_intact(file)
    file.write_text("cut short")
    assert not checksums.is_intact(file)


@contextmanager
def files_of_at_most(size):
    """Writes past this fail as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_names_the_file_and_leaves_the_run_whole(work, tmp_path, command):
    run = Run(shutil.copytree(work.run.folder, tmp_path / "run"))
    before = run.checkpoint.read_bytes(), run.model.read_bytes()
    with files_of_at_most(50_000):
        code, _, said = command("train", work.toys, "--out", run.folder, "--resume")
    assert code == 2 and f"{run.checkpoint}: File too large. Make room" in said
    assert (run.checkpoint.read_bytes(), run.model.read_bytes()) == before and not list(run.folder.glob("*partial*"))


def test_a_disk_that_fills_under_the_features_is_an_error_and_no_crash(work):
    for file in work.files("pixels:*.npy"):
        file.unlink()
    with files_of_at_most(500), pytest.raises(OSError, match=r"\.npy") as raised:
        work.features()
    assert raised.value.errno == errno.EFBIG and work.features() == work.expected[Work.features]


@pytest.mark.parametrize("allocate", [lambda: np.empty(2**58, np.uint8), lambda: torch.empty(2**58, dtype=torch.uint8)])
def test_lack_of_memory_is_named_and_not_taken_for_damage(work, command, monkeypatch, allocate):
    monkeypatch.setattr("discnn.models.model.Network", lambda *_: allocate())
    code, _, said = command("predict", work.run.folder, work.toys)
    assert code == 2 and "Out of memory" in said and "damaged" not in said


def test_two_studies_cannot_share_a_folder(work):
    with claimed(work.root / "study", [(work.toys, work.settings)], {}), pytest.raises(InputError, match="Another"):
        work.study()


def test_a_motion_file_that_lost_its_last_line_is_named(work, tmp_path, command, capsys):
    command("motion", work.toys, "--scheme", "gaps:5", "--fov", 40, "--out", file := tmp_path / "m.csv")
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(InputError, match="no reliable pair"):  # the toys are too small to match
        read_motion(file, work.data.manifest)
    assert "m.csv is not as `discnn motion` wrote it" in capsys.readouterr().err
