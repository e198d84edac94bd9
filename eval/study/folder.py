"""A study's folder, and the rules that keep runs on other data or settings out of one table."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import tomli_w

from discnn.config.settings import Settings
from discnn.run import MODEL_FILE, Run
from pairs.errors import InputError
from pairs.fingerprint import IMAGES, differences, fingerprint
from pairs.io.checksums import require_unaltered, sha256, write_checked
from pairs.io.files import check_version, exclusive, file_sizes, is_hidden
from pairs.io.tables import printable, read_toml
from pairs.readers import read_images, read_source

FORMAT_VERSION = 2
# A study's source, and the one that it pretrains on, each with the settings that it is read by.
Sources = Sequence[tuple[Path, Settings]]


@contextmanager
def claimed(out: Path, sources: Sources, runs: Mapping[Run, Settings]) -> Iterator[None]:
    """Refuse a folder that holds anything but this study, and keep other processes out of it meanwhile."""
    marker = out / "study.toml"
    if out.is_file() or (out.exists() and not marker.exists() and not all(is_hidden(p.name) for p in out.iterdir())):
        raise InputError(f"{out} is not empty and holds no study. Choose another --out.")
    manifests = [read_source(path, settings.data.format, settings.data.reading).manifest for path, settings in sources]
    record = {
        "format_version": FORMAT_VERSION,
        "source": " after ".join(printable(path.resolve()) for path, _ in sources),
        "fingerprints": [fingerprint(manifest) for manifest in manifests],
        "inputs": _named_files(runs, out),
    }
    with exclusive(out, "running a study"):
        if marker.exists():
            _check_same(marker, record, sources, runs)
        for run, settings in runs.items():
            if run.config.exists():
                Run.open(run.folder).check_same(settings)
        write_checked(marker, tomli_w.dumps(record))
        yield


def _check_same(marker: Path, record: dict, sources: Sources, runs: Mapping[Run, Settings]) -> None:
    out = marker.parent
    require_unaltered(marker, "Restore it, or choose another --out.")
    stored = read_toml(marker)
    check_version(marker, stored.get("format_version"), FORMAT_VERSION)
    if "source" not in stored or not stored.keys() & {"files", "fingerprints"}:
        raise InputError(f"{marker} is damaged. Restore it, or choose another --out.")
    if stored["source"] != record["source"]:
        raise InputError(f"{out} holds a study of {stored['source']}. Choose another --out.")
    if any(out.glob("*/*/metrics.json")) and (changed := _changes(stored, record, sources)):
        raise InputError(
            f"The images or labels have changed since the runs in {out} ({', '.join(changed)}). Choose another --out."
        )
    if dropped := [path.parent.name for path in out.glob("runs/*/metrics.json") if Run(path.parent) not in runs]:
        raise InputError(
            f"{out} holds finished runs that this study would leave out of its results, such as {min(dropped)}. "
            "Give the same options as before (more seeds are fine), or choose another --out."
        )


def _changes(stored: dict, record: dict, sources: Sources) -> list[str]:
    if "files" in stored:
        return (
            [] if stored["files"] == [_version_1_digest(*source) for source in sources] else ["names, sizes or labels"]
        )
    both = zip(stored["fingerprints"], record["fingerprints"], strict=True)
    changed = [name for before, now in both for name in differences(before, now)]
    # Added input files are fine. A stored digest that no current file has means that one was changed or replaced.
    return changed + [name for name, digest in stored["inputs"].items() if digest not in record["inputs"].values()]


def _named_files(runs: Mapping[Run, Settings], out: Path) -> dict[str, str]:
    """A digest of each file or folder that settings name, except the models that the study trains itself."""
    names = set()
    for settings in runs.values():
        lists = (name for name in settings.data.categories if name.lower().endswith(".txt"))
        names |= {settings.data.motion, settings.data.test_instances, settings.start, *lists}
    paths = [Path(name).resolve() for name in sorted(filter(None, names))]
    files = [path / MODEL_FILE if path.is_dir() else path for path in paths if not path.is_relative_to(out.resolve())]
    digests = {printable(file): sha256(file)[:16] for file in files if file.is_file()}
    for folder in {settings.made.backgrounds for settings in runs.values()} - {None}:
        digests[str(folder)] = fingerprint(read_images(str(folder)).manifest)[IMAGES]
    return digests


def _version_1_digest(source: Path, settings: Settings) -> str:
    manifest = read_source(source, settings.data.format).manifest
    return hashlib.sha256(ascii(manifest.assign(file_bytes=file_sizes(manifest)).to_csv()).encode()).hexdigest()
