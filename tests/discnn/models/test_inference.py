import json
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

import discnn
from discnn.models import inference
from discnn.models.export import export
from discnn.models.heads import Labels
from discnn.models.model import Model
from discnn.models.topologies import Network
from eval.experiment import train
from pairs.errors import InputError
from tests.discnn.gallery.shop import new_gallery, studio_folder
from tests.toys import make_toys, save, tiny


def test_predict_reproduces_the_accuracy_from_the_model_file_alone(toys, tmp_path, command):
    run = train(toys, tmp_path / "run", tiny(steps=3))
    test = run.read_manifest().query("split == 'test'")
    alone = shutil.copy(run.model, tmp_path / "alone.safetensors")
    accuracy = run.read_metrics()["category_accuracy"]
    shutil.rmtree(run.folder)
    answers = json.loads(command("predict", alone, *test["path"], "--json")[1])
    assert [answer["path"] for answer in answers] == list(test["path"])
    assert np.mean([answer["category"] for answer in answers] == test["category"]) == accuracy
    assert all(sum(answer["top5"].values()) == pytest.approx(1) for answer in answers)


def test_paths_arrays_and_pil_images_give_the_same_answers(trained, toys):
    model, path = discnn.load(trained.folder), toys / "green/green1/2.png"
    image = Image.open(path)
    expected = model.embed(path).identity
    for form in (
        str(path),
        image,
        np.asarray(image),
        np.asarray(image.convert("RGBA")),
        np.asarray(image)[None],
        [path],
        np.array([str(path)]),  # as in the file that embed writes
    ):
        np.testing.assert_allclose(model.embed(form).identity, expected, atol=1e-5)
    assert [answer["category"] for answer in model.predict([path, image])] == ["green", "green"]
    assert model.predict([]) == []
    for wrong in (np.asarray(image) / 255, np.asarray(image).transpose(2, 0, 1)):
        with pytest.raises(InputError, match="uint8 RGB"):
            model.predict(wrong)
    with pytest.raises(InputError, match="not a NoneType"):
        model.embed(None)  # what cv2.imread gives for a missing file


def test_embed_takes_any_folder_and_retrieval_ranks_by_what_it_wrote(trained, toys, tmp_path, command):
    folder = make_toys(tmp_path / "photos", objects=1)
    save(folder / "loose.png")
    (folder / "broken.jpg").write_text("")
    code, _, said = command("embed", trained.folder, folder, "--out", tmp_path / "codes.npz")
    stored = np.load(tmp_path / "codes.npz")
    assert code == 0 and "broken.jpg" in said
    assert (stored["path"].shape, stored["identity"].shape, stored["pose"].shape) == ((19,), (19, 8), (19, 8))
    found = json.loads(
        command("retrieve", trained.folder, "--gallery", folder, "--query", stored["path"][0], "-k", 4, "--json")[1]
    )
    order = np.linalg.norm(stored["identity"] - stored["identity"][0], axis=1).argsort()
    assert [hit["path"] for hit in found[0]["neighbours"]] == list(stored["path"][order[1:5]])
    np.savez(tmp_path / "mine.npz", values=[1])
    targets = [folder / "views.csv", tmp_path / "mine.npz", tmp_path / "codes.npz"]
    assert [command("embed", trained.folder, folder, "--out", target)[0] for target in targets] == [2, 2, 0]


def test_a_gallery_is_encoded_again_only_when_a_file_or_the_model_changes(trained, tmp_path, monkeypatch):
    folder, model, calls = make_toys(tmp_path, objects=1), discnn.load(trained.folder), []
    encode = inference.embed_manifest
    monkeypatch.setattr(inference, "embed_manifest", lambda *given: calls.append(1) or encode(*given))
    first, again = inference.embed_source(model, folder), inference.embed_source(model, folder)
    assert (
        len(calls) == 1
        and np.array_equal(first.embeddings.pose, again.embeddings.pose)
        and first.table.equals(again.table)
    )
    save(folder / "red/red0/0.png")
    inference.embed_source(model, folder)
    model.network.pixel_mean += 1
    inference.embed_source(model, folder)
    assert len(calls) == 3


@pytest.mark.parametrize(
    "changes",
    [
        {"size": 48},
        {"recipe": "best", "size": 32},
        {"backbone": "alexnet", "size": 67, "width": 1, "method": "baseline"},
        {"backbone": "resnet18", "method": "split-3"},
    ],
)
def test_onnx_runtime_agrees_with_pytorch_at_any_batch_size(tmp_path, changes):
    settings = tiny(**changes)
    labels = Labels(["cup", "ça"], poses=["left", "right", "top"] if settings.method == "split-3" else [])
    model = Model(Network(settings, labels), labels, settings)
    model.network.fit_pixel_scale(torch.arange(3 * 256).view(1, 3, 16, 16) % 256)
    model.save(tmp_path / "m.safetensors")
    export(tmp_path / "m.safetensors", tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx", providers=["CPUExecutionProvider"])
    metadata = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    assert (metadata["categories"], metadata["poses"]) == (labels.categories, labels.poses)
    size = metadata["preprocessing"]["size"]
    for batch in (1, 5):
        images = np.random.default_rng(0).integers(256, size=(batch, size, size, 3), dtype=np.uint8)
        identity, pose, category, *_ = session.run(None, {"images": images.transpose(0, 3, 1, 2).astype(np.float32)})
        codes = model.embed(images)
        np.testing.assert_allclose(identity, codes.identity, atol=1e-4)
        np.testing.assert_allclose(pose, codes.pose, atol=1e-4)
        np.testing.assert_allclose(
            category.max(axis=1), [one["confidence"] for one in model.predict(images)], atol=1e-4
        )


def test_retrieve_searches_a_real_gallery_whose_files_are_gone(trained, tmp_path, command):
    gallery, folder = new_gallery(tmp_path / "shop", [3]), studio_folder(tmp_path / "studio", range(3))
    gallery.add(folder)
    query = shutil.copy(folder / "p1.png", tmp_path / "query.png")
    (folder / "p2.png").unlink()
    asked = "retrieve", trained.folder, "--gallery", gallery.folder, "--json"
    new, own = json.loads(command(*asked, "--query", query, folder / "p1.png", "--out", tmp_path / "found.html")[1])
    model, views = discnn.load(trained.folder), gallery.views()
    embeddings = model.embed([query, *(gallery.thumbnail(view.id) for view in views)]).identity
    order = np.linalg.norm(embeddings[1:] - embeddings[0], axis=1).argsort()
    expected = [(views[place].id, views[place].object, views[place].source or None) for place in order]
    assert [(hit["view"], hit["object"], hit["path"]) for hit in new["neighbours"]] == expected
    assert own["neighbours"] == [hit for hit in new["neighbours"] if hit["object"] != "p1"]
    assert (tmp_path / "found.html").read_text().count("data:image/jpeg") >= 9
    assert [len(one["neighbours"]) for one in json.loads(command(*asked)[1])] == [3] * 4
    assert "is a gallery" in " ".join(command(*asked, "--format", "images")[2].split())
