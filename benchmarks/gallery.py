"""How often a gallery is right, beside a plain nearest-neighbour script and pytorch-metric-learning.

python -m benchmarks.gallery DATA WORK cartons produce things     which object, and is it known
python -m benchmarks.gallery DATA WORK small shelves calibrated   known: in tiny galleries, on shelves, and calibrated
python -m benchmarks.gallery DATA WORK linemod --every 8          which object, turned how
python -m benchmarks.gallery DATA WORK added --model RUN          cartons that a run trained on, and the others

DATA holds grocery, things, shelves and linemod, as docs/development.md lists them. WORK keeps the galleries and the
models' outputs, so that a second run is quick.
The rivals need: pip install pytorch-metric-learning faiss-cpu scikit-image
"""

import argparse
import hashlib
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

from discnn.gallery import calibration, labelled
from discnn.gallery.api import Gallery
from discnn.gallery.sources import read_labelled
from discnn.metrics.intervals import bootstrap_mean
from discnn.models import choice
from discnn.models.encoder import Embeddings
from discnn.models.model import load_model
from discnn.models.onnx_encoder import OnnxEncoder
from pairs.errors import InputError
from pairs.images import decode
from pairs.io.files import replacing
from pairs.rotations import degrees_between, orientations, symmetries

SMALL_GALLERIES, DRAWS = 10, 100


@contextmanager
def remembered_outputs(folder: Path) -> Iterator[None]:
    """Keep what a model makes of a crop, since several galleries are asked about one photograph."""
    init, call = OnnxEncoder.__init__, OnnxEncoder.__call__

    def with_folder(self: OnnxEncoder, model: bytes, *arguments, **options) -> None:
        init(self, model, *arguments, **options)
        self.folder = folder / hashlib.sha1(model[-3_000_000:]).hexdigest()[:10]
        self.folder.mkdir(parents=True, exist_ok=True)

    def remembered(self: OnnxEncoder, crops: np.ndarray, *arguments, **options) -> Embeddings:
        if not (file := self.folder / f"{hashlib.sha1(crops.tobytes()).hexdigest()}.npz").exists():
            found = call(self, crops, *arguments, **options)
            with replacing(file) as partial:
                np.savez(partial, found.identity, *found.patch_tokens)
        with np.load(file) as stored:
            embeddings, *tokens = stored.values()
        return Embeddings(embeddings, embeddings, tuple(tokens))

    OnnxEncoder.__init__, OnnxEncoder.__call__ = with_folder, remembered
    try:
        yield
    finally:
        OnnxEncoder.__init__, OnnxEncoder.__call__ = init, call


def ask(gallery: Gallery, photographs: pd.DataFrame) -> pd.DataFrame:
    return gallery.evaluate(photographs).answers


@cache
def plain_model():
    import transformers

    transformers.logging.set_verbosity_error()
    model = transformers.SiglipVisionModel.from_pretrained(choice.DEFAULT).eval().requires_grad_(False)
    return model, transformers.AutoImageProcessor.from_pretrained(choice.DEFAULT)


def plain_code(path: str) -> np.ndarray:
    """The script that anyone would write: SigLIP's pooled output in fp32, to be compared by cosine."""
    model, processor = plain_model()
    code = model(**processor(images=Image.open(path).convert("RGB"), return_tensors="pt")).pooler_output[0].numpy()
    return code / np.linalg.norm(code)


def plain_codes(table: pd.DataFrame) -> np.ndarray:
    (folder := ARGS.work / "plain").mkdir(exist_ok=True)
    files = [folder / f"{hashlib.sha1(Path(path).read_bytes()).hexdigest()}.npy" for path in table["path"]]
    for path, file in zip(table["path"], files, strict=True):
        if not file.exists():
            np.save(file, plain_code(path))
    return np.stack([np.load(file) for file in files])


def show(title: str, values: pd.Series, groups: pd.Series, shares: bool = True) -> None:
    metric = bootstrap_mean(np.asarray(values, float), np.asarray(groups), shares=shares)
    low, high = metric.interval or (np.nan, np.nan)
    print(f"{title:<58}{100 * metric.value:6.1f}  ({100 * low:.1f} to {100 * high:.1f})  of {len(values)}", flush=True)


def show_rivals(title: str, views: pd.DataFrame, answers: pd.DataFrame) -> None:
    show(f"{title}, gallery", answers["right"], answers["object"])
    if ARGS.alone:
        return
    import torch
    from pytorch_metric_learning.utils.inference import InferenceModel

    known, asked, peer = plain_codes(views), plain_codes(answers), InferenceModel(torch.nn.Identity())
    peer.train_knn(torch.tensor(known))
    nearest = {
        "plain script": (asked @ known.T).argmax(axis=1),
        "pytorch-metric-learning": np.asarray(peer.get_nearest_neighbors(torch.tensor(asked), 1)[1])[:, 0],
    }
    right = {name: views["object"].to_numpy()[rows] == answers["object"] for name, rows in nearest.items()}
    for name, hits in right.items():
        show(f"{title}, {name}", hits, answers["object"])
    show(f"{title}, gallery less plain", 1.0 * answers["right"] - right["plain script"], answers["object"], False)


def new_gallery(name: str, views: pd.DataFrame) -> Gallery:
    shutil.rmtree(ARGS.work / name, ignore_errors=True)
    gallery = Gallery(ARGS.work / name, ARGS.model)
    gallery.add(views)
    return gallery


def grocery(kind: str, split: str, every: int = 1) -> pd.DataFrame:
    return read_labelled(ARGS.data / "grocery" / kind / split).iloc[::every].reset_index(drop=True)


def other_things() -> pd.DataFrame:
    """Every other subject of ``things`` is for tuning."""
    table = read_labelled(ARGS.data / "things")
    return table[table["object"].factorize(sort=True)[0] % 2 == (ARGS.split == "report")].reset_index(drop=True)


def show_known(title: str, answers: pd.DataFrame) -> None:
    own, known, unknown = answers[answers["in_gallery"]], answers[answers["known"]], answers[~answers["in_gallery"]]
    for name, rows, values in (
        ("answered", own, own["known"]),
        ("right, of all known", known, known["right"]),
        ("unknown objects refused", unknown, ~unknown["known"]),
    ):
        if len(rows):
            show(f"{title}: {name}", values, rows["object"])


def show_thresholds(title: str, gallery: Gallery, views: pd.DataFrame, answers: pd.DataFrame) -> None:
    """The simple rivals of ``known``: the nearest embedding, accepted by its cosine or by its margin.

    Each is given the threshold at which it answers as many of these very photographs as the gallery does.
    """
    cosines = pd.DataFrame(gallery.embed(views) @ gallery.embed(answers).T).groupby(views["object"].to_numpy()).max()
    second, best = np.sort(cosines.to_numpy(), axis=0)[-2:]
    right, own = cosines.idxmax() == answers["object"], answers["in_gallery"]
    for name, sureness in (("cosine", best), ("margin", best - second)):
        known = sureness >= np.quantile(sureness[own], 1 - answers["known"][own].mean())
        show(f"{title}: right, by a threshold on the {name}", right[known], answers["object"][known])


def cartons() -> None:
    views, photographs = grocery("cartons", "studio"), grocery("cartons", ARGS.split, ARGS.every)
    gallery = new_gallery("cartons", views)
    answers = ask(gallery, photographs)
    show_rivals("cartons", views, answers)
    show_known("cartons", answers)
    show_thresholds("cartons", gallery, views, answers)
    show_known("things asked of the cartons", ask(gallery, other_things()))
    flavours(answers)


def more_views() -> None:
    tune = grocery("cartons", "tune", 5).groupby("object").sample(3, random_state=0)
    more = pd.concat([grocery("cartons", "studio"), tune], ignore_index=True)
    answers = ask(new_gallery("cartons", more), grocery("cartons", ARGS.split, ARGS.every))
    show_rivals("with three photographs", more, answers)
    show_known("with three photographs", answers)


def brands(table: pd.DataFrame) -> pd.Series:
    return table["object"].str.split("-").str[0]


def small() -> None:
    """Random galleries of one and of three objects, asked about their own and about other brands or other things."""
    subjects = other_things()
    first = ~subjects["object"].duplicated()
    for name, views, photographs in (
        ("cartons", grocery("cartons", "studio"), grocery("cartons", ARGS.split, ARGS.every)),
        ("things", subjects[first], subjects[~first]),
    ):
        for size in (1, 3):
            answers = []
            for seed in range(SMALL_GALLERIES):
                chosen = views.sample(size, random_state=seed)
                own = photographs[photographs["object"].isin(chosen["object"])]
                others = photographs[~brands(photographs).isin(brands(chosen))]
                others = others.sample(frac=1, random_state=seed).groupby("object").head(2)
                answers.append(ask(new_gallery("small", chosen), pd.concat([own, others])))
            show_known(f"{name}, galleries of {size}", pd.concat(answers, ignore_index=True))


def shelves() -> None:
    gallery = new_gallery("shelves", views := read_labelled(ARGS.data / "shelves/catalogue"))
    answers = ask(gallery, read_labelled(ARGS.data / f"shelves/{ARGS.split}.csv"))
    show("shelves, top-1", *(answers[answers["in_gallery"]][name] for name in ("right", "object")))
    show_known("shelves", answers)
    show_thresholds("shelves", gallery, views, answers)


def calibrated() -> None:
    """Calibrate on random draws of ``tune``, and see how often the precision holds on ``report``."""
    studio, splits = grocery("cartons", "studio"), ("tune", "report")
    photographs = [grocery("cartons", split) for split in splits]
    crops = [read_labelled(ARGS.data / f"shelves/{split}.csv") for split in splits]
    for name, views, tables, precisions in (
        ("31 cartons", studio, photographs, (0.95, 0.98)),
        ("24 of the cartons", studio.sample(24, random_state=0), photographs, (0.9, 0.95)),
        ("shelves", read_labelled(ARGS.data / "shelves/catalogue"), crops, (0.8, 0.9)),
    ):
        gallery = new_gallery("calibrated", views)
        tune, report = (labelled.independent(ask(gallery, table)) for table in tables)
        show_known(f"{name}, uncalibrated", report)
        for precision, count in product(precisions, (50, 300)):
            found = []
            for seed in range(DRAWS):
                with suppress(InputError):
                    threshold = calibration.fit(tune.sample(count, random_state=seed), precision).threshold
                    known = report["confidence"] >= threshold
                    found.append((report["right"][known].mean(), known[report["in_gallery"]].mean()))
            right, answered = np.reshape(found, (-1, 2)).T
            typical = f", median {np.median(right):.1%} right and {np.median(answered):.1%} answered" if found else ""
            held = f"{len(found)} fitted, {(right >= precision).sum()} held"
            print(f"{name}, {precision} from {count} photographs, {DRAWS} draws: {held}{typical}", flush=True)


def flavours(answers: pd.DataFrame) -> None:
    """Does confidence fall on a product's photographs when it is taken out, and others of its brand stay?"""
    has_siblings = answers["object"].groupby(brands(answers)).transform("nunique") > 1
    products = answers[has_siblings].groupby("object")
    both = {name: own[["confidence", "confidence_without"]].to_numpy().T for name, own in products}

    def auroc(names: list[str]) -> float:
        scores = np.hstack([both[name] for name in names])
        return roc_auc_score(np.repeat([1, 0], scores.shape[1]), scores.ravel())

    drawn = np.random.default_rng(0).choice(list(both), (200, len(both)))
    low, high = np.quantile([auroc(names) for names in drawn], [0.025, 0.975])
    print(f"a flavour left out: AUROC {auroc(list(both)):.3f}  ({low:.3f} to {high:.3f})  of {len(both)} products")


def added() -> None:
    """With --model RUN: the cartons that the run trained on, and those that only the gallery has."""
    gallery = new_gallery("added", grocery("cartons", "studio"))
    answers = ask(gallery, grocery("cartons", ARGS.split, ARGS.every))
    trained = answers["object"].isin(load_model(ARGS.model, "cpu").labels.categories)
    for is_trained, part in answers.groupby(trained):
        show("cartons, trained on" if is_trained else "cartons, added later", part["right"], part["object"])


def produce() -> None:
    views = grocery("produce", "studio")
    answers = ask(new_gallery("produce", views), grocery("produce", ARGS.split, ARGS.every))
    show_rivals("produce", views, answers)
    show_known("produce", answers)


def things() -> None:
    table = read_labelled(ARGS.data / "things")
    views, photographs = table[~table["object"].duplicated()], table[table["object"].duplicated()]
    answers = ask(new_gallery("things", views), photographs)
    show_rivals("things", views, answers)
    show_known("things", answers)


def with_moved_boxes(table: pd.DataFrame) -> pd.DataFrame:
    """Each crop in a box that is shifted and scaled by up to 15%. What the crop lacks of the box is mirrored in."""
    (folder := ARGS.work / "moved").mkdir(exist_ok=True)
    rng, paths = np.random.default_rng(0), [str(folder / f"{row}.png") for row in range(len(table))]
    for source, path in zip(table["path"], paths, strict=True):
        pixels, (across, down, scale) = np.asarray(decode(source)), rng.uniform(-0.15, 0.15, 3)
        side, half = len(pixels), len(pixels) * (1 + scale) / 2
        x, y, wide = side * (1.5 + across), side * (1.5 + down), np.pad(pixels, [(side,), (side,), (0,)], "reflect")
        Image.fromarray(wide).crop((x - half, y - half, x + half, y + half)).save(path)
    return table.assign(path=paths)


def hog_codes(table: pd.DataFrame) -> np.ndarray:
    """Templates of oriented gradients, the classic rival on LINEMOD. The cell size was chosen on ``tune``."""
    from skimage.feature import hog

    squares = (np.asarray(decode(path).resize((64, 64))) for path in table["path"])
    codes = np.stack([hog(one, pixels_per_cell=(3, 3), cells_per_block=(2, 2), channel_axis=-1) for one in squares])
    blocks = codes.reshape(len(table), -1, 36)
    # Uncentred, clutter matches whichever render covers the most.
    return normalize((blocks - blocks.mean(axis=2, keepdims=True)).reshape(len(table), -1))


def nearest_orientations(codes: Callable, views: pd.DataFrame, photographs: pd.DataFrame) -> pd.DataFrame:
    """A rival answers with the object and the rotation of its nearest view."""
    nearest = views.iloc[(codes(photographs) @ codes(views).T).argmax(axis=1)]
    right = nearest["object"].to_numpy() == photographs["object"].to_numpy()
    degrees = degrees_between(orientations(nearest), orientations(photographs), symmetries(photographs))
    return pd.DataFrame({"right": right, "degrees": np.where(right, degrees, np.inf)})


def show_orientations(title: str, answers: pd.DataFrame) -> None:
    """Three objects are too few to resample, so these intervals resample photographs."""
    show(f"{title}: object", answers["right"], answers.index)
    for limit in (10, 20):
        show(f"{title}: within {limit} degrees", answers["degrees"] < limit, answers.index)
    errors = answers["degrees"][answers["right"]].to_numpy()
    medians = np.median(np.random.default_rng(0).choice(errors, (2000, len(errors))), axis=1)
    print(f"{title}: median {np.median(errors):.1f} degrees  {np.quantile(medians, [0.025, 0.975]).round(1)}")


def linemod() -> None:
    gallery = Gallery(ARGS.work / "linemod", ARGS.model)
    renders = read_labelled(ARGS.data / "linemod/renders.csv")
    views = renders if ARGS.all_renders else renders[renders["path"].str.contains(r"coarse\d+\.png$")]
    gallery.add(views)
    table = read_labelled(ARGS.data / f"linemod/{ARGS.split}.csv").iloc[:: ARGS.every].reset_index(drop=True)
    for title, photographs in (("LINEMOD", table), ("moved boxes", with_moved_boxes(table))):
        answers = ask(gallery, photographs)
        show_orientations(title, answers)
        show(f"{title}: known", answers["known"], answers.index)
        for name, codes in () if ARGS.alone else (("plain script", plain_codes), ("HOG", hog_codes)):
            show_orientations(f"{title}, {name}", nearest_orientations(codes, views, answers))


if __name__ == "__main__":
    parts = {
        one.__name__: one for one in (cartons, more_views, small, shelves, calibrated, added, produce, things, linemod)
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--split", default="report", choices=["tune", "report"])
    parser.add_argument("--every", type=int, default=1, help="score every so many photographs, in name order")
    parser.add_argument("--model", help="a name or a run; use a WORK folder of its own")
    parser.add_argument("--alone", action="store_true", help="leave out the rivals")
    parser.add_argument("--all-renders", action="store_true", help="LINEMOD's 1,278 an object, and not the 267 coarse")
    ARGS = parser.parse_args()
    with remembered_outputs(ARGS.work / "cache"):
        for part in ARGS.parts:
            parts[part]()
