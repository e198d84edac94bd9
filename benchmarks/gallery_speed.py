"""A gallery's time and memory. Run on an idle machine. Linux only.

python -m benchmarks.gallery_speed photograph DATA [RUN ...]    time a photograph, beside the plain script
python -m benchmarks.gallery_speed scale VIEWS                  adding, searching, recall and memory, on made-up codes
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from discnn.gallery import storage
from discnn.gallery.api import Gallery
from discnn.gallery.encoder import Encoder, unit
from discnn.gallery.sources import read_labelled
from discnn.gallery.storage import Store, transaction

PHOTOGRAPHS, QUERIES, UNITS, CHUNK = 20, 100, 768, 10_000


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def photograph(folder: Path, data: str, *runs: str) -> None:
    """From the file to the answer, one photograph at a time, each by all rivals in turn."""
    from benchmarks.gallery import plain_code

    cartons = Path(data, "grocery/cartons")
    known = np.ones((len(read_labelled(cartons / "studio")), UNITS), np.float32)
    rivals = {"plain script": lambda path: (known @ plain_code(path)).argmax()}
    for number, model in enumerate([None, *runs]):
        gallery = Gallery(folder / str(number), model)
        gallery.add(cartons / "studio")
        rivals[f"gallery, {model or 'default'}"] = gallery.identify
    paths = read_labelled(cartons / "tune")["path"].sample(PHOTOGRAPHS + 1, random_state=0)
    medians = np.median([[seconds(rival, path) for rival in rivals.values()] for path in paths][1:], axis=0)
    for name, median in zip(rivals, medians, strict=True):
        print(f"{name}: {1000 * median:.0f} ms, {median / medians[0]:.2f} of the plain script's")


def noise(rng: np.random.Generator, rows: int) -> np.ndarray:
    """Of length 1, with variances that fall off as a power law, in units that come in no order."""
    spreads = np.random.default_rng(0).permutation(np.arange(1, UNITS + 1, dtype=np.float32) ** -0.4)
    return unit(rng.standard_normal((rows, UNITS), np.float32) * spreads)


def made_up_codes(views: int) -> Iterator[np.ndarray]:
    """Five views an object and 200 objects a category, about a centre that all share."""
    rng = np.random.default_rng(1)
    centre = 2 * noise(rng, 1)
    for _ in range(views // CHUNK):
        objects = noise(rng, CHUNK // 1000).repeat(200, axis=0) + 0.7 * noise(rng, CHUNK // 5)
        yield unit(centre + objects.repeat(5, axis=0) + 0.5 * noise(rng, CHUNK))


def fill(folder: Path, views: int) -> None:
    """One real view, and then records and codes alone."""
    Gallery(folder).add(picture(0), "real")
    with transaction(folder, write=True) as store:
        many, checksum = store._run("select 1").connection.executemany, storage._checksum
        names = ((number + 2, str(number), checksum(str(number), None)) for number in range(views // 5))
        many("insert into objects values (?, ?, null, ?)", names)
        rows = ((row // 5 + 2, row, row + 1, checksum("", 0, row + 1, None)) for row in range(views))
        many("insert into views values (null, ?, ?, '', 0, ?, null, ?)", rows)
        for codes in made_up_codes(views):
            store.append_embeddings(codes)


def picture(seed: int) -> np.ndarray:
    return np.random.default_rng(seed).integers(0, 256, (224, 224, 3), np.uint8)


def scale(folder: Path, views: str) -> None:
    """The model runs once, and its patches stand for those of every view, so both stages are timed without it."""
    filling = multiprocessing.get_context("spawn").Process(target=fill, args=(folder, int(views)))
    filling.start()
    filling.join()
    gallery, rng, part = Gallery(folder), np.random.default_rng(2), Store.part
    with transaction(folder) as store:
        outputs, codes = gallery._recognizer.encoder(store).run(picture(1)), store.embeddings()
    Store.part, Encoder.run = lambda self, _, kind: part(self, 1, kind), lambda *_: outputs
    print(f"{views} views. The first search, which reads them all: {seconds(gallery.identify, picture(1)):.1f} s")
    queries = unit(codes[rng.integers(1, len(codes), QUERIES)] + 0.3 * noise(rng, QUERIES))
    with transaction(folder) as store:
        search = partial(gallery._recognizer.index(store).search, is_cut_out=False, objects=5)
    found, first_stage, both = [], [], []
    for outputs[0] in queries:
        first_stage.append(seconds(lambda: found.append([(hits[0].row - 1) // 5 for hits in search(outputs[0])])))
        both.append(seconds(gallery.identify, picture(1)))
    print(f"A search: {1000 * np.median(first_stage):.0f} ms. With the second stage: {1000 * np.median(both):.0f} ms")
    print(f"Adding an object: {np.median([seconds(gallery.add, picture(n), f'new{n}') for n in range(5)]):.3f} s")
    print(f"The search after that: {seconds(gallery.identify, picture(1)):.3f} s")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB")
    chunks = np.split(codes[1:], len(codes) // CHUNK)
    mean = np.mean([chunk.astype(np.float32).mean(axis=0) for chunk in chunks], axis=0)
    cosines = np.hstack([unit(queries - mean) @ unit(chunk - mean).T for chunk in chunks])
    exact = np.argsort(-cosines.reshape(QUERIES, -1, 5).max(axis=2), axis=1)[:, :5]
    for k in (1, 5):
        recall = np.mean([len(set(ours[:k]) & set(best[:k])) / k for ours, best in zip(found, exact, strict=True)])
        print(f"Recall of exact search's best {k} objects: {recall:.3f}")


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        {"photograph": photograph, "scale": scale}[sys.argv[1]](Path(scratch), *sys.argv[2:])
