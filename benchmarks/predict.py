"""Prediction, from a NumPy array to a NumPy array.

`tinynet.freeze` is raced against ONNX Runtime and OpenVINO, which run PyTorch's export of the net
in float32, on one thread or on all, whichever is faster. A plain call is raced against PyTorch.
"""

import os
import tempfile
from pathlib import Path

import catalogue
import harness
from kits import noise

FROZEN, ENGINES = "tinynet:frozen", ("onnxruntime", "openvino")
BATCHES = {"--batch": {"nargs": "+", "default": ["1", "32"]}}


def built(runner, net):
    k = net.kit(runner)
    model = k.build(net.layers(k), net.shape)
    return k, model.eval() if k.is_torch else model


def export(net, x, file):
    k, model = built("torch:nchw", net)
    k.F.onnx.export(model, (k.array(x),), file, input_names=["x"], verbose=False)


def onnxruntime_call(file, x, threads):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(file, options)
    return lambda: session.run(None, {"x": x})[0]


def openvino_call(file, x, threads):
    import openvino

    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    request = openvino.Core().compile_model(file, "CPU", options).create_infer_request()
    return lambda: request.infer(x, share_inputs=True)[0]


def measure(runner, row, seconds):
    name, batch = row.split(" at ")
    net = catalogue.find(name)
    x = noise(int(batch), *net.shape[1:])
    file = Path(os.environ["EXPORTS"], row.replace("/", " ") + ".onnx")
    if runner == "export":
        return export(net, x, file)
    if runner in ENGINES:
        call = onnxruntime_call if runner == "onnxruntime" else openvino_call
        counts = {1, os.process_cpu_count()}
        return min(harness.milliseconds(call(file, x, threads), seconds) for threads in counts)
    k, model = built(runner, net)
    if runner == FROZEN:
        frozen = k.mx.freeze(model, x)
        return harness.milliseconds(lambda: frozen(x), seconds)
    if not k.is_torch:
        return harness.milliseconds(lambda: model(k.array(x)).asnumpy(), seconds)
    with k.F.inference_mode():
        return harness.milliseconds(lambda: model(k.array(x)).numpy(), seconds)


def rows(args):
    names = [name for name in catalogue.names(args) if name != "lenet-b32"]  # the same as lenet
    return [f"{name} at {batch}" for batch in args.batch for name in names]


def main():
    args = harness.start(__doc__, rows, measure, seconds=0.2, options=catalogue.OPTIONS | BATCHES)
    runners, tables = [FROZEN, *ENGINES, harness.OURS, *harness.TORCH], {}
    with tempfile.TemporaryDirectory() as os.environ["EXPORTS"]:
        harness.spawn(args, "export", args.names, os.environ)
        figures = harness.take_turns(args, dict.fromkeys(runners, args.names))
    for title, ours, peers in ("Frozen", FROZEN, ENGINES), ("Called", harness.OURS, harness.TORCH):
        for row, times in figures.items():
            name, batch = row.split(" at ")
            table = tables.setdefault(f"{title}, at batch {batch} (ms)", [])
            table.append(harness.versus(name, times, peers, ours))
    harness.report(args, tables)


if __name__ == "__main__":
    main()
