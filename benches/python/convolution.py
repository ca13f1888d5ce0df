"""Times a network's convolutions: convolution.py ENGINE NETWORK BATCH. It prints JSON."""

import ctypes
import json
import os
import sys
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

import numpy as np
from layers import Layer, layers, times

THREADS = int(os.environ["ANABRANCH_THREADS"])
# Each engine yields its ways to run a layer, and the best counts.
Ways = Iterator[Callable[[], object]]


def anabranch(layer: Layer) -> Ways:
    import anabranch as ab

    conv = ab.conv.Conv2d(layer.w, layer.stride, layer.padding, layer.dilation, layer.groups)
    layer.check(run := partial(conv, layer.x, layer.y))
    yield run


def onnxruntime(layer: Layer) -> Ways:
    import onnxruntime as ort
    from onnx import TensorProto, helper, numpy_helper

    pads = np.array(layer.padding).T.ravel().tolist()
    settings = {"strides": layer.stride, "dilations": layer.dilation, "group": layer.groups}
    node = helper.make_node("Conv", ["x", "w"], ["y"], pads=pads, **settings)
    x, y = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, array.shape)
        for name, array in (("x", layer.x), ("y", layer.y))
    )
    graph = helper.make_graph([node], "layer", [x], [y], [numpy_helper.from_array(layer.w, "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    # Only the highest level changes the layout. The others are alike for one convolution.
    for level in ("ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL"):
        options = ort.SessionOptions()
        options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
        options.intra_op_num_threads = THREADS
        session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        binding = session.io_binding()
        binding.bind_cpu_input("x", layer.x)
        binding.bind_output("y", "cpu", 0, np.float32, layer.y.shape, layer.y.ctypes.data)
        layer.check(partial(session.run_with_iobinding, binding))
        yield partial(session.run_with_iobinding, binding)
        # Its threads would spin beside those of the next.
        del session, binding


def onednn(layer: Layer, convert: bool = True) -> Ways:
    library = ctypes.CDLL(os.environ["ONEDNN_PEER"])
    library.layer_new.restype = ctypes.c_void_p
    sizes = [layer.row[name] for name in ("n", "c", "h", "w", "k", "r", "s", "out_h", "out_w")]
    pads = np.array(layer.padding).T.ravel()
    values = np.array([*sizes, *layer.stride, *layer.dilation, *pads, layer.groups], np.int64)
    for blocked in (True, False):
        arrays = (layer.x.ctypes, layer.w.ctypes, layer.y.ctypes)
        made = ctypes.c_void_p(library.layer_new(values.ctypes, blocked, *arrays))
        layer.check(partial(library.layer_run, made, True))
        yield partial(library.layer_run, made, convert)
        library.layer_free(made)


def seconds(run: Callable[[], object]) -> float:
    return median(times(run, 0.03, least=3))


ENGINES = {
    "anabranch": anabranch,
    "onnxruntime": onnxruntime,
    "onednn": onednn,
    "onednn-blocked": partial(onednn, convert=False),
}
engine, network, batch = ENGINES[sys.argv[1]], sys.argv[2], int(sys.argv[3])
each = [layer.count * min(map(seconds, engine(layer))) for layer in layers(network, batch)]
print(json.dumps({"seconds": sum(each), "layers": each}))
