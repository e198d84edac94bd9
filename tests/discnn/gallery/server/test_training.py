"""Training in the server's child process."""

import time
import tomllib

import pytest

from discnn.gallery.server import training
from pairs.errors import InputError
from tests.discnn.gallery.lessons import QUICK, quick_trace
from tests.discnn.gallery.server.served import SLOW_TRAINING, editor, encoded
from tests.discnn.gallery.shop import photograph, records


def status_once(client, is_wanted):
    for _ in range(6000):
        if is_wanted(status := client.get("/edit/training").json()):
            return status
        time.sleep(0.1)
    pytest.fail(str(status))


def has_ended(status):
    return status["state"] != "running"


def test_it_trains_with_the_last_settings_and_the_server_then_detects(shop):
    (config := shop.folder / "training/config.toml").parent.mkdir()
    config.write_text("steps = 3\nclose_scenes = 8\nwide_scenes = 4\n")
    upload = {"files": {"image": encoded(photograph(0))}}
    with editor(shop) as client:
        assert client.post("/edit/training").status_code == 202 and client.post("/edit/training").status_code == 409
        assert client.post("/identify", **upload).is_success and client.post("/detect", **upload).status_code == 409
        assert status_once(client, has_ended) == {"state": "finished", "has_torch": True, "is_trained": True}
        assert client.post("/detect", **upload).is_success
    stored = tomllib.loads(config.read_text())
    assert stored["steps"] == 3 and "lr" in stored and config.with_name("report.html").is_file()


def test_it_does_not_repeat_the_settings_of_a_failed_training(shop, monkeypatch, command):
    monkeypatch.setattr("discnn.gallery.training.trace", quick_trace)
    shop.train(**QUICK, seed=5)
    first = (config := shop.folder / "training/config.toml").read_text()
    with pytest.raises(InputError, match="lr="):
        shop.train(**QUICK | {"steps": 20}, lr=1e30)
    assert config.read_text() != first
    assert command("gallery", "train", shop.folder, *training.Training(shop.folder)._last_settings())[0] == 0
    assert config.read_text() == first
    shop.train(**QUICK, seed=9)
    shop.undo()
    assert not training.Training(shop.folder)._last_settings()


def test_it_reads_the_lines_of_a_real_progress_bar(shop, monkeypatch):
    bar = "from pairs.io import progress as p\nimport time\n"
    bar += "with p.progress('Encoding close scenes', 1400) as bar: time.sleep(1.1); bar.advance(1200, '(loss 1.0)')\n"
    monkeypatch.setattr(training, "CHILD", ("-c", bar + "time.sleep(600)"))
    with editor(shop) as client:
        client.post("/edit/training")
        status = status_once(client, lambda status: "stage" in status or has_ended(status))
    assert (status["stage"], status["done"], status["total"]) == ("Encoding close scenes", 1200, 1400)


def test_it_is_stopped_by_a_request_and_with_the_server(shop, monkeypatch):
    monkeypatch.setattr(training, "CHILD", ("-c", SLOW_TRAINING))
    before = records(shop.folder)
    with editor(shop) as client:
        client.post("/edit/training")
        assert client.delete("/edit/training").json()["state"] == "stopped"
        assert client.post("/edit/training").json()["state"] == "running"
    assert client.get("/edit/training").json()["state"] == "stopped" and records(shop.folder) == before


@pytest.mark.parametrize(
    ("ending", "told"),
    [
        ("f'Error: {sys.argv[1]} has no objects.'", "GALLERY has no objects."),
        ("'Error: /secret/backgrounds is gone.'", "The server's log has the cause."),
        ("137", "too little memory"),
    ],
)
def test_a_failure_is_told_without_paths(shop, monkeypatch, ending, told):
    monkeypatch.setattr(training, "CHILD", ("-c", f"import sys; sys.exit({ending})"))
    with editor(shop) as client:
        client.post("/edit/training")
        status = status_once(client, has_ended)
    assert status["state"] == "failed" and told in status["cause"] and "/" not in status["cause"]
