"""Two of ResNet's 3-by-3 layers, in float32."""

import anabranch as ab
import numpy as np
from layers import Layer
from measure import Case, calling, compare, library_calls
from step import Kit


def measure(kit: Kit, work: str, batch: int, channels: int, side: int) -> None:
    row = {"n": batch, "c": channels, "k": channels, "r": 3, "s": 3, "groups": 1}
    row |= dict.fromkeys(["h", "w", "out_h", "out_w"], side)
    for axis in "hw":
        row |= dict.fromkeys([f"{key}_{axis}" for key in ("stride", "dilation", "pad")], 1)
        row[f"pad_{axis}_end"] = 1
    layer = Layer(row, 1)
    operations = 2 * layer.y.size * layer.w[0].size
    case = Case(work, lambda y: layer.check(lambda: np.copyto(layer.y, y)), operations, "GFLOP/s")
    peers = library_calls(kit.peer, "convolve", layer.x, layer.w)
    conv, out = ab.conv.Conv2d(layer.w, padding=1), np.empty_like(layer.y)
    compare(kit, case, calling(lambda: conv(layer.x, out)), peers)


def run(kit: Kit) -> None:
    batch = kit.size(large=64, small=1)
    for channels, side in (64, 56), (256, 14):
        with kit.attempt(work := f"convolution of {batch} images, {channels} channels of {side}²"):
            measure(kit, work, batch, channels, side)
