"""Run a file in tract, MNN and onnxruntime-web, as tests/support/runtimes.py does in the others."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import onnx

# Its arguments are the model, and a folder with a raw file for each input and their list.
IN_NODE = """
const { InferenceSession, Tensor, env } = require("onnxruntime-web");
const { readFileSync, writeFileSync } = require("fs");
const [model, folder] = process.argv.slice(1);
async function main() {
  env.wasm.numThreads = 1;
  const feeds = {};
  for (const { name, shape, file } of JSON.parse(readFileSync(`${folder}/inputs.json`))) {
    const values = new Float32Array(Uint8Array.from(readFileSync(file)).buffer);
    feeds[name] = new Tensor("float32", values, shape);
  }
  const session = await InferenceSession.create(readFileSync(model));
  const results = {};
  for (const [name, { dims, type, data }] of Object.entries(await session.run(feeds))) {
    const file = `${folder}/output${Object.keys(results).length}`;
    writeFileSync(file, data);
    results[name] = { shape: dims, type, file };
  }
  console.log(JSON.stringify(results));
}
main();
"""


def in_tract(path, names, feeds):
    import tract

    order = [output.name for output in onnx.load(path, load_external_data=False).graph.output]
    model = tract.onnx().load(str(path))
    for position, values in enumerate(feeds.values()):  # it plans for one size
        model.set_input_fact(position, ",".join([*map(str, values.shape), "f32"]))
    for position in range(len(order)):
        model.set_output_fact(position, None)
    results = (
        model.into_model().into_runnable().run(list(map(np.ascontiguousarray, feeds.values())))
    )
    return [results[order.index(name)].to_numpy() for name in names]


def in_mnn(path, names, feeds):
    import _tools  # the converter itself: the command around it, in MNN.tools, reports usage
    from MNN import expr, nn

    converted = Path(path).with_suffix(".mnn")
    if not converted.exists():
        _tools.mnnconvert(
            ["", "-f", "ONNX", "--modelFile", str(path), "--MNNModel", str(converted)]
        )
    precision = expr.PrecisionMode.High
    module = nn.load_module_from_file(str(converted), list(feeds), names, precision_mode=precision)
    arrays = [np.ascontiguousarray(values) for values in feeds.values()]
    results = module.forward([expr.const(x, list(x.shape), expr.NCHW, expr.float) for x in arrays])
    return [np.array(expr.convert(result, expr.NCHW).read()) for result in results]


def in_web(path, names, feeds):
    with tempfile.TemporaryDirectory() as folder:
        listed = []
        for name, values in feeds.items():
            values.astype(np.float32).tofile(file := f"{folder}/input{len(listed)}")
            listed.append({"name": name, "shape": values.shape, "file": file})
        Path(folder, "inputs.json").write_text(json.dumps(listed))
        results = json.loads(subprocess.check_output(["node", "-e", IN_NODE, str(path), folder]))
        return [
            np.fromfile(y["file"], y["type"]).reshape(y["shape"]) for y in map(results.get, names)
        ]


def web_version():
    code = 'require("onnxruntime-web").env.versions.web'
    return subprocess.check_output(["node", "-p", code], text=True).strip()
