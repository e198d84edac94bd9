"""Our pairs and losses in a plain PyTorch loop: python examples/own_loop.py PHOTOS"""

import sys

import torch
from torch import nn

from discnn.data.samplers import PairSampler
from discnn.losses import identity_tie, masked_cross_entropy
from pairs import images, manifest, readers, schemes, store

table = readers.read_source(sys.argv[1]).manifest  # category/object/frames
pairs = schemes.make_pairs(table, "gaps:1,2")
pixels = torch.tensor(store.pack(table, images.Framing(16)).images) / 255
category = torch.tensor(manifest.label_indices(table["category"]))  # -1 where there is none
encoder = nn.Sequential(nn.Flatten(), nn.Linear(16 * 16 * 3, 64), nn.ReLU())
name_category, name_change = nn.Linear(32, int(category.max()) + 1), nn.Linear(64, len(pairs.labels))
optimizer = torch.optim.Adam(nn.ModuleList([encoder, name_category, name_change]).parameters(), lr=0.003)
sampler = PairSampler(pairs, batch=32)
for step in range(200):
    left, right, change = map(torch.tensor, sampler[step])
    identity, pose = encoder(pixels[torch.cat([left, right])]).chunk(2, dim=1)  # both views in one call
    loss = masked_cross_entropy(name_category(identity[: len(left)]), category[left])
    loss += masked_cross_entropy(name_change(torch.cat(pose.chunk(2), dim=1)), change)
    loss += 0.1 * identity_tie(*identity.chunk(2))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print("loss:", loss.item())
