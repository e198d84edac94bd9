"""A loss of your own, beside disCNN's three.

python examples/own_loss.py PHOTOS RUN
discnn train PHOTOS --out RUN --recipe quick --import examples/own_loss.py --set losses.spread=0.1
"""

import sys

import discnn


@discnn.register_loss("spread")
def spread(outputs, batch):
    """Keeps every identity unit varying from image to image."""
    return (1 - outputs.identity.float().std(dim=0)).relu().mean()


if __name__ == "__main__":
    run = discnn.train(sys.argv[1], sys.argv[2], "quick", steps=20, size=32, losses={"spread": 0.1})
    print("spread at the last step:", run.read_metrics()["loss_spread"])
