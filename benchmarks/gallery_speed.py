"""A gallery's time and memory. Run on an idle machine. Linux only.

python -m benchmarks.gallery_speed photograph DATA [RUN ...]    a folder and single photographs, beside the plain script
python -m benchmarks.gallery_speed quantisers DATA              ours, ONNX Runtime's and OpenVINO's (needs nncf)
python -m benchmarks.gallery_speed scale VIEWS                  adding, searching, recall and memory, on made-up data
"""

import multiprocessing
import re
import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from discnn.gallery import features, storage
from discnn.gallery.api import Gallery
from discnn.gallery.sources import read_labelled
from discnn.gallery.storage import Store, transaction
from discnn.metrics.search import unit
from discnn.models import choice
from discnn.models.onnx_encoder import OUTPUTS, open_session
from pairs.cpus import compute_threads
from pairs.images import load

PHOTOGRAPHS, ROUNDS, QUERIES, UNITS, CHUNK = 48, 3, 100, 768, 10_000


def seconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def sampled(data: str, count: int) -> list[str]:
    return read_labelled(Path(data, "grocery/cartons/tune"))["path"].sample(count, random_state=0).tolist()


def photograph(folder: Path, data: str, *runs: str) -> None:
    """From the files to the answers, with the models loaded. The rivals take turns, and each has its median round."""
    import torch
    import transformers

    model = transformers.SiglipVisionModel.from_pretrained(choice.DEFAULT).eval()
    processor = transformers.AutoImageProcessor.from_pretrained(choice.DEFAULT)

    @torch.inference_mode()
    def plain_embeddings(paths: Sequence[str | Path], batch_size: int) -> np.ndarray:
        """The script that anyone would write: SigLIP's pooled output in fp32, to be compared by cosine."""
        parts = []
        for start in range(0, len(paths), batch_size):
            images = [Image.open(path).convert("RGB") for path in paths[start : start + batch_size]]
            parts.append(model(**processor(images=images, return_tensors="pt")).pooler_output.numpy())
        return unit(np.concatenate(parts))

    studio, photos = Path(data, "grocery/cartons/studio"), folder / "photos"
    photos.mkdir()
    paths = [shutil.copy(path, photos / f"{number}.jpg") for number, path in enumerate(sampled(data, PHOTOGRAPHS))]
    known = plain_embeddings(read_labelled(studio)["path"].tolist(), 16)
    rivals: dict[str, Callable[[], object]] = {
        "plain script": lambda: (plain_embeddings(paths, 1) @ known.T).argmax(axis=1),
        "plain script, in batches of 16": lambda: (plain_embeddings(paths, 16) @ known.T).argmax(axis=1),
    }
    for number, run in enumerate([None, *runs]):
        gallery = Gallery(folder / str(number), run)
        gallery.add(studio)
        rivals[f"{run or 'gallery'}, one photograph a call"] = lambda own=gallery: list(map(own.identify, paths))
        rivals[f"{run or 'gallery'}, the folder"] = partial(gallery.identify, photos)
    medians = np.median([list(map(seconds, rivals.values())) for _ in range(ROUNDS)], axis=0) / PHOTOGRAPHS
    print(f"{cpu_name()}, {compute_threads()} cores")
    for name, median in zip(rivals, medians, strict=True):
        print(f"{name}: {1000 * median:.0f} ms a photograph, {medians[0] / median:.2f} times the plain script's speed")


def cpu_name() -> str:
    about = Path("/proc/cpuinfo").read_text()
    flags = [flag for flag in ("avx2", "avx512f", "avx_vnni", "avx512_vnni", "amx_int8") if f" {flag} " in about]
    return f"{re.findall(r'model name.*: (.*)', about)[0]} ({', '.join(flags)})"


def quantisers(folder: Path, data: str) -> None:
    """The default model's time on one core, and the mean cosines of its outputs with float32's, on real photographs."""
    import nncf
    import onnx
    import openvino
    from onnxruntime.quantization import quantize_dynamic

    from discnn.models.conversion import convert, patterns

    model = choice.choose(choice.DEFAULT).load("cpu")
    crops, exact = [load(path, model.framing) for path in sampled(data, 16)], folder / "float32.onnx"
    graph = onnx.load_from_string(convert(model, int8=False))
    del graph.graph.value_info[:]  # ONNX Runtime's quantiser infers the shapes again
    onnx.save(graph, exact)
    quantize_dynamic(exact, folder / "int8.onnx", ["MatMul"], per_channel=True, reduce_range=True)

    def in_onnx_runtime(file: bytes) -> Callable[[np.ndarray], Sequence[np.ndarray]]:
        session = open_session(file, threads=1)
        return lambda crop: session.run(OUTPUTS, {"image": crop})

    def in_openvino(converted: object, **options: object) -> Callable[[np.ndarray], Sequence[np.ndarray]]:
        options |= {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
        compiled = openvino.compile_model(converted, "CPU", options)
        return lambda crop: compiled(crop).to_tuple()

    read, samples = partial(openvino.Core().read_model, exact), nncf.Dataset(list(patterns(model.framing.size, 12)))
    static = nncf.quantize(read(), samples, model_type=nncf.ModelType.TRANSFORMER, subset_size=12)
    rivals = {
        "float32": in_onnx_runtime(exact.read_bytes()),
        "ours": in_onnx_runtime(choice.as_onnx(choice.choose(choice.DEFAULT))),
        "ONNX Runtime's dynamic int8": in_onnx_runtime((folder / "int8.onnx").read_bytes()),
        "OpenVINO's static int8": in_openvino(static),
        "OpenVINO's dynamic int8": in_openvino(nncf.compress_weights(read()), DYNAMIC_QUANTIZATION_GROUP_SIZE=32),
    }
    outputs = {
        name: [unit(np.stack(one)) for one in zip(*map(run, crops), strict=True)] for name, run in rivals.items()
    }
    medians = np.median([[seconds(run, crop) for run in rivals.values()] for crop in crops], axis=0)
    print(f"{cpu_name()}. Cosines of the embedding, and of the patch tokens of the middle and the last layer.")
    for name, median in zip(rivals, medians, strict=True):
        cosines = [
            (one * wanted).sum(axis=-1).mean() for one, wanted in zip(outputs[name], outputs["float32"], strict=True)
        ]
        print(f"{name}: {1000 * median:.0f} ms,", *(f"{cosine:.3f}" for cosine in cosines))


def noise(rng: np.random.Generator, rows: int) -> np.ndarray:
    """Of length 1, with variances that fall off as a power law, in units that come in no order."""
    spreads = np.random.default_rng(0).permutation(np.arange(1, UNITS + 1, dtype=np.float32) ** -0.4)
    return unit(rng.standard_normal((rows, UNITS), np.float32) * spreads)


def made_up_embeddings(views: int) -> Iterator[np.ndarray]:
    """Five views an object and 200 objects a category, about a centre that all share."""
    rng = np.random.default_rng(1)
    centre = 2 * noise(rng, 1)
    for _ in range(views // CHUNK):
        objects = noise(rng, CHUNK // 1000).repeat(200, axis=0) + 0.7 * noise(rng, CHUNK // 5)
        yield unit(centre + objects.repeat(5, axis=0) + 0.5 * noise(rng, CHUNK))


def fill(folder: Path, views: int) -> None:
    """One real view, and then records and embeddings alone."""
    Gallery(folder).add(picture(0), "real")
    with transaction(folder, write=True) as store:
        many, checksum = store._database.executemany, storage.checksum_of
        names = ((number + 2, str(number), checksum(str(number), None)) for number in range(views // 5))
        many("insert into objects values (?, ?, null, ?)", names)
        rows = ((row // 5 + 2, row, row + 1, checksum("", 0, row + 1, None)) for row in range(views))
        many("insert into views values (null, ?, ?, '', 0, ?, null, ?)", rows)
        for embeddings in made_up_embeddings(views):
            store.append_embeddings(embeddings)


def picture(seed: int) -> np.ndarray:
    return np.random.default_rng(seed).integers(0, 256, (224, 224, 3), np.uint8)


def scale(folder: Path, views: str) -> None:
    """The model runs once, and its patches stand for those of every view, so both stages are timed without it."""
    filling = multiprocessing.get_context("spawn").Process(target=fill, args=(folder, int(views)))
    filling.start()
    filling.join()
    gallery, rng, part = Gallery(folder), np.random.default_rng(2), Store.part
    with transaction(folder) as store:
        outputs, embeddings = list(features.encode(gallery._recognizer.encoder(store), picture(1))), store.embeddings()
    Store.part, features.encode = lambda self, _, kind: part(self, 1, kind), lambda *_: outputs
    print(f"{views} views. The first search, which reads them all: {seconds(gallery.identify, picture(1)):.1f} s")
    queries = unit(embeddings[rng.integers(1, len(embeddings), QUERIES)] + 0.3 * noise(rng, QUERIES))
    with transaction(folder) as store:
        search = partial(gallery._recognizer.index(store).search, is_cut_out=False, objects=5)
    found, first_stage, both = [], [], []
    for outputs[0] in queries:
        first_stage.append(seconds(lambda: found.append([(hits[0].row - 1) // 5 for hits in search(outputs[0])])))
        both.append(seconds(gallery.identify, picture(1)))
    print(f"A search: {1000 * np.median(first_stage):.0f} ms. With the second stage: {1000 * np.median(both):.0f} ms")
    print(f"Adding an object: {np.median([seconds(gallery.add, picture(n), f'new{n}') for n in range(1, 6)]):.3f} s")
    print(f"The search after that: {seconds(gallery.identify, picture(1)):.3f} s")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f} GB")
    chunks = np.split(embeddings[1:], len(embeddings) // CHUNK)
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
        {"photograph": photograph, "quantisers": quantisers, "scale": scale}[sys.argv[1]](Path(scratch), *sys.argv[2:])
