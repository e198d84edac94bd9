"""A backbone of your own, trained, saved and opened again.

python examples/own_backbone.py PHOTOS RUN
discnn predict RUN photo.jpg --import examples/own_backbone.py
"""

import sys

from torch import nn

import discnn


@discnn.register_backbone("two-layers")
def two_layers(settings, size):
    first = [nn.Conv2d(3, 16, 5, stride=2), nn.BatchNorm2d(16), nn.ReLU()]
    return nn.Sequential(*first, nn.Conv2d(16, settings.features, 3, stride=2), nn.ReLU())


if __name__ == "__main__":
    run = discnn.train(sys.argv[1], sys.argv[2], backbone="two-layers", features=32, steps=40, size=32, lr=0.02)
    held_out = run.read_manifest().query("split == 'test'")
    answers = discnn.load(run).predict(held_out["path"])
    print("accuracy:", (held_out["category"] == [answer["category"] for answer in answers]).mean())
