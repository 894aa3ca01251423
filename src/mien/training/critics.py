"""Published discriminators. Each takes (N, 3, H, W) values of -1 to 1."""

from itertools import pairwise

from torch import nn


def patch_critic(depth: int = 3, width: int = 64) -> nn.Sequential:
    """PatchGAN (Isola et al. 2017). At depth 3 each verdict sees 70x70 pixels."""
    widths = [width * min(2**level, 8) for level in range(depth + 1)]
    critic = nn.Sequential(nn.Conv2d(3, width, 4, 2, 1), nn.LeakyReLU(0.2))
    for level, (inputs, outputs) in enumerate(pairwise(widths), 1):
        stride = 2 if level < depth else 1
        critic.extend([nn.Conv2d(inputs, outputs, 4, stride, 1), nn.InstanceNorm2d(outputs), nn.LeakyReLU(0.2)])
    return critic.append(nn.Conv2d(widths[-1], 1, 4, 1, 1))


def srgan_critic(side: int) -> nn.Sequential:
    """Ledig et al. 2017."""
    critic = nn.Sequential(nn.Conv2d(3, 64, 3, 1, 1), nn.LeakyReLU(0.2))
    for inputs, outputs in pairwise((64, 64, 128, 128, 256, 256, 512, 512)):
        stride = 2 if inputs == outputs else 1
        critic.extend([nn.Conv2d(inputs, outputs, 3, stride, 1), nn.BatchNorm2d(outputs), nn.LeakyReLU(0.2)])
    flat = 512 * (side // 16) ** 2
    return critic.extend([nn.Flatten(), nn.Linear(flat, 1024), nn.LeakyReLU(0.2), nn.Linear(1024, 1)])
