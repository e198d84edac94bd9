"""What `gallery train` adds to naming, beside the same gallery untrained.

python -m benchmarks.trained DATA WORK cartons produce things --seeds 0 1 2    top-1, and how often known is right
python -m benchmarks.trained DATA WORK flavours       products that were left out before training: are they refused?
python -m benchmarks.trained DATA WORK photographs    with three shop photographs a product added
python -m benchmarks.trained DATA WORK photos         with ten a product as --photos
python -m benchmarks.trained DATA WORK small          galleries of one and of three cartons, asked about other brands
python -m benchmarks.trained DATA WORK questions --seeds 0 1 2     the papers' questions, on the same scenes

DATA holds grocery, things and backgrounds, as docs/development.md lists them. Only the identity head is trained.
"""

import argparse
import shutil
import time
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import roc_auc_score

from benchmarks.gallery import brands, remembered_outputs, show, show_known
from discnn.gallery.api import Gallery
from discnn.gallery.features import features_of
from discnn.gallery.recognizer import Recognizer
from discnn.gallery.sources import pictures, read_labelled
from discnn.gallery.storage import transaction

FOLDS = 4
QUESTIONS = {
    "identity and pose, Shared": {"place_weight": 1},
    "identity alone": {},
    "with the tie": {"place_weight": 1, "tie_weight": 0.5},
    "Separate": {"place_weight": 1, "separate": True},
}


def grocery(kind: str, split: str) -> pd.DataFrame:
    return read_labelled(ARGS.data / "grocery" / kind / split)


def new_gallery(name: str, views: pd.DataFrame) -> Path:
    shutil.rmtree(folder := ARGS.work / name, ignore_errors=True)
    with remembered_outputs(ARGS.work / "cache"):
        Gallery(folder, ARGS.model).add(views)
    return folder


def train(folder: Path, seed: int, **settings: object) -> None:
    start, backgrounds = time.process_time(), "none" if ARGS.no_backgrounds else ARGS.data / "backgrounds"
    summary = Gallery(folder).train(backgrounds=backgrounds, seed=seed, wide_scenes=0, **settings)
    print(
        f"{summary['scenes_encoded']} of {summary['scenes']} scenes encoded, {time.process_time() - start:.0f} s of CPU"
    )


def ask(folder: Path, photographs: pd.DataFrame) -> pd.DataFrame:
    with remembered_outputs(ARGS.work / "cache"):
        return Gallery(folder).evaluate(photographs).answers


def show_answers(title: str, answers: pd.DataFrame, before: pd.DataFrame | None = None) -> None:
    show(f"{title}: top-1", answers["right"], answers["object"])
    if before is not None:
        show(f"{title}: top-1 less untrained", 1.0 * answers["right"] - before["right"], answers["object"], False)
    show_known(title, answers)


def compare(name: str, views: pd.DataFrame, photographs: pd.DataFrame) -> None:
    before = ask(folder := new_gallery(name, views), photographs)
    show_answers(f"{name}, untrained", before)
    for seed in ARGS.seeds:
        train(folder, seed)
        show_answers(f"{name}, seed {seed}", ask(folder, photographs), before)


def cartons() -> None:
    compare("cartons", grocery("cartons", "studio"), grocery("cartons", ARGS.split))


def produce() -> None:
    compare("produce", grocery("produce", "studio"), grocery("produce", ARGS.split))


def things() -> None:
    table = read_labelled(ARGS.data / "things")
    compare("things", table[~table["object"].duplicated()], table[table["object"].duplicated()])


def photographs() -> None:
    added = grocery("cartons", "tune").iloc[::5].groupby("object").sample(3, random_state=0)
    views = pd.concat([grocery("cartons", "studio"), added], ignore_index=True)
    compare("with photographs", views, grocery("cartons", ARGS.split))


def photos() -> None:
    folder, real = new_gallery("photos", grocery("cartons", "studio")), ARGS.work / "photos.csv"
    grocery("cartons", "tune").groupby("object").sample(10, random_state=0)[["path", "object"]].to_csv(real)
    train(folder, ARGS.seeds[0], photos=real)
    show_answers("trained with ten photographs a product", ask(folder, grocery("cartons", ARGS.split)))


def flavours() -> None:
    """Each fold leaves out every fourth product. Those whose brand stays in the gallery are the unknown flavours."""
    studio, photographs, seed = grocery("cartons", "studio"), grocery("cartons", ARGS.split), ARGS.seeds[0]
    answers: dict[str, list[pd.DataFrame]] = {"untrained": [], "trained": []}
    for fold in ARGS.folds:
        kept = studio[np.arange(len(studio)) % FOLDS != fold]
        folder, asked = new_gallery("flavours", kept), photographs[brands(photographs).isin(brands(kept))]
        answers["untrained"].append(ask(folder, asked))
        train(folder, seed, close_scenes=len(kept) * round(1400 / len(studio)))  # as many a product as with all
        answers["trained"].append(ask(folder, asked))
    for title, parts in answers.items():
        table = pd.concat(parts, ignore_index=True)
        products = [own for _, own in table.groupby("object")]
        draws = np.random.default_rng(0).integers(len(products), size=(200, len(products)))
        samples = [table, *(pd.concat([products[index] for index in draw]) for draw in draws)]
        value, *others = [roc_auc_score(one["in_gallery"], one["confidence"]) for one in samples]
        print(f"flavours left out, {title}: AUROC {value:.3f}  {np.nanquantile(others, [0.025, 0.975]).round(3)}")
        show_known(f"flavours left out, {title}", table)


def small() -> None:
    studio, photographs = grocery("cartons", "studio"), grocery("cartons", ARGS.split)
    for size in (1, 3):
        answers = []
        for seed in ARGS.seeds:
            chosen = studio.sample(size, random_state=seed)
            is_asked = photographs["object"].isin(chosen["object"]) | ~brands(photographs).isin(brands(chosen))
            train(folder := new_gallery("small", chosen), seed)
            answers.append(ask(folder, photographs[is_asked].groupby("object").head(6)))
        show_known(f"trained galleries of {size}", pd.concat(answers, ignore_index=True))


def questions() -> None:
    """The identity head alone, on every other ``tune`` photograph. Each seed's variants train on the same scenes."""
    folder, table = new_gallery("questions", grocery("cartons", "studio")), grocery("cartons", "tune").iloc[::2]
    recognizer, rows = Recognizer(), []
    with remembered_outputs(ARGS.work / "cache"), transaction(folder) as store:
        encoder, read = recognizer.encoder(store), pictures(table.reset_index(drop=True), "Encoding")
        features = [features_of(encoder, picture, for_heads_too=True).for_heads for _, picture in read]
    for seed, (title, settings) in product(ARGS.seeds, QUESTIONS.items()):
        train(folder, seed, **settings)
        with transaction(folder) as store:
            cosines = pd.DataFrame(recognizer.heads(store).verdict(one).cosines for one in features)
        is_true = cosines.columns.to_numpy() == table["object"].to_numpy()[:, None]
        own, rival = cosines.to_numpy()[is_true], cosines.mask(is_true).max(axis=1)
        lead = roc_auc_score(np.repeat([1, 0], len(own)), np.r_[own, rival])
        rows.append({"variant": title, "seed": seed, "top-1": 100 * (own > rival).mean(), "AUROC": 100 * lead})
        print(rows[-1], flush=True)
    scores = pd.DataFrame(rows).set_index(["variant", "seed"])
    for title in QUESTIONS:
        gains = scores.loc[title] - scores.loc[next(iter(QUESTIONS))]
        reach = stats.t.ppf(0.975, len(gains) - 1) * gains.sem()
        print(
            title,
            *(
                f"{key} {scores.loc[title, key].mean():.1f}, gain {gains[key].mean():.1f} ± {reach[key]:.1f};"
                for key in scores
            ),
        )


if __name__ == "__main__":
    parts = {one.__name__: one for one in (cartons, produce, things, photographs, photos, flavours, small, questions)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--split", default="report", choices=["tune", "report"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--folds", type=int, nargs="+", default=range(FOLDS))
    parser.add_argument("--no-backgrounds", action="store_true")
    parser.add_argument("--model")
    ARGS = parser.parse_args()
    for part in ARGS.parts:
        parts[part]()
