import pytest

from discnn.config.settings import SECTION_OF
from discnn.config.usage import NEEDS
from discnn.training.trainer import Trainer


def test_every_setting_says_where_it_applies():
    assert sorted(" ".join(NEEDS).split()) == sorted(SECTION_OF)


@pytest.fixture
def warnings(command, toys, tmp_path, monkeypatch):
    def stop(*_):
        raise SystemExit(0)

    def run(source, line):
        code, _, said = command("train", toys / source, "--out", tmp_path / "run", "--size", 32, *line.split())
        assert code == 0, said
        return [line for line in said.splitlines() if "no effect" in line or "is above" in line]

    monkeypatch.setattr(Trainer, "__init__", stop)
    return run


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--set recipe=best", "recipe has no effect: the run uses standard"),
        ("--set train_images=20", "train_images has no effect: there is no grid"),
        ("--set viewpoint=read", "viewpoint has no effect: the source has no azimuths"),
        ("--set fc6=64", "fc6 has no effect: it is for alexnet, not small"),
        ("--set crop_share=0.5", "crop_share has no effect: it is for fit=crop, not pad"),
        ("--set quarters=true", "quarters has no effect"),
        ("--set ilab_light=0", "ilab_light has no effect"),
        ("--set pose_bins=4", "pose_bins has no effect"),
        ("--backbone resnet18 --set features=256", "features has no effect: it is for small and alexnet, not resnet18"),
        ("--method baseline --set losses.tie=0.5", "tie_weight has no effect: this run of baseline has no tie loss"),
        ("--recipe best --method baseline", "settings pooled_stages, object_code have no effect"),
        ("--set final_lr=0.1", "final_lr=0.1 is above lr=0.003"),
    ],
)
def test_an_idle_setting_is_named_with_the_reason(warnings, line, expected):
    (said,) = warnings(".", line)
    assert expected in said


@pytest.mark.parametrize(
    ("source", "line"),
    [
        (".", ""),
        (".", "--recipe best --backbone resnet18"),
        (".", "--method baseline --set viewpoint=off"),
        ("views.csv", "--set viewpoint=train --set fit=crop --set crop_share=0.5 --set neighbour_degrees=95"),
        ("views.csv", "--recipe grid-quick --method tied --set pose_bins=3 --set logit_adjustment=true"),
    ],
)
def test_settings_that_apply_pass_in_silence(warnings, source, line):
    assert warnings(source, line) == []
