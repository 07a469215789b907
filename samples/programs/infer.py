"""An ordinary PyTorch script to try `record`, `patch` and `exec` on. It knows nothing of them."""

import hashlib

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(
    nn.ReflectionPad2d(1),
    nn.Conv2d(8, 8, kernel_size=3, groups=8),
    nn.GELU(),
    nn.MaxPool2d(2),
    nn.Upsample(scale_factor=2),
).cuda()

with torch.no_grad():
    for _ in range(3):
        output = model(torch.rand(2, 8, 32, 32).cuda()).cpu()
        print(tuple(output.shape), hashlib.sha256(output.numpy()).hexdigest()[:16])
