// Build models in TensorFlow.js, save them, and predict with what loading them gives.
// record_tfjs_cases.py runs this with a folder, and turns each `runs.json` into a case.

const fs = require("fs");
const path = require("path");
const tf = require("@tensorflow/tfjs");

const L = tf.layers;
const ACTIVATIONS = [
  "linear", "relu", "relu6", "elu", "selu", "sigmoid", "hardSigmoid", "tanh", "softplus",
  "softsign", "softmax", "logSoftmax", "swish", "mish", "gelu",
];

// One input, and an output for each layer, or list of layers. A function joins them itself.
function branches(shape, list) {
  const x = tf.input({ shape, name: "x" });
  const chain = (layers) => [layers].flat().reduce((y, layer) => layer.apply(y), x);
  const outputs = list.flatMap((one) => (typeof one === "function" ? one(x) : chain(one)));
  return tf.model({ inputs: x, outputs });
}

function pair(x, units = 3) {
  return [L.dense({ units }).apply(x), L.dense({ units }).apply(x)];
}

function windows(make, settings) {
  const variants = [{}, { padding: "same" }, { strides: 2 }, { strides: 2, padding: "same" }];
  return variants.map((variant) => make({ ...settings, ...variant }));
}

const MODELS = {
  activations: () =>
    branches([6], [
      ...ACTIVATIONS.map((activation) => [L.dense({ units: 4 }), L.activation({ activation })]),
      L.dense({ units: 3, activation: "hardSigmoid", useBias: false }),
      L.activation({ activation: "relu6" }),
      L.reLU(), L.reLU({ maxValue: 0.5 }), L.leakyReLU(), L.leakyReLU({ alpha: 0.1 }), L.prelu(),
      L.elu(), L.thresholdedReLU(), L.thresholdedReLU({ theta: 0.2 }), L.softmax(),
      L.dropout({ rate: 0.5 }), L.gaussianNoise({ stddev: 1 }), L.gaussianDropout({ rate: 0.5 }),
      L.alphaDropout({ rate: 0.5 }), L.repeatVector({ n: 2 }), L.batchNormalization(),
      ...[L.add, L.multiply, L.average, L.maximum, L.minimum, L.concatenate].map(
        (merge) => (x) => merge().apply(pair(x))
      ),
      (x) => L.dot({ axes: -1 }).apply(pair(x)),
      (x) => L.dot({ axes: 1, normalize: true }).apply(pair(x)),
    ]),
  images: () =>
    branches([7, 6, 2], [
      ...windows(L.conv2d, { filters: 2, kernelSize: [3, 2] }),
      ...windows(L.conv2dTranspose, { filters: 1, kernelSize: [3, 2] }),
      ...windows(L.depthwiseConv2d, { kernelSize: 3, depthMultiplier: 2 }),
      ...windows(L.separableConv2d, { filters: 3, kernelSize: 3 }),
      ...windows(L.maxPooling2d, { poolSize: 3 }),
      ...windows(L.averagePooling2d, { poolSize: [3, 2] }),
      L.conv2d({ filters: 2, kernelSize: 2, dilationRate: 2, padding: "same", useBias: false }),
      L.separableConv2d({ filters: 2, kernelSize: 2, dilationRate: 2, activation: "relu" }),
      L.conv2dTranspose({ filters: 1, kernelSize: 2, strides: 3, activation: "tanh" }),
      L.globalMaxPooling2d({}), L.globalAveragePooling2d({}), L.flatten(),
      L.zeroPadding2d(), L.zeroPadding2d({ padding: [[0, 1], [2, 0]] }),
      L.cropping2D({ cropping: [[1, 2], [0, 1]] }),
      L.upSampling2d({}), L.upSampling2d({ size: [2, 3], interpolation: "bilinear" }),
      L.batchNormalization({ axis: 3, epsilon: 0.1 }), L.batchNormalization({ center: false }),
      L.batchNormalization({ scale: false }), L.prelu({ sharedAxes: [1, 2] }),
      L.layerNormalization(), L.layerNormalization({ axis: [1, 2], center: false }),
      L.reshape({ targetShape: [-1, 4] }), L.permute({ dims: [3, 1, 2] }),
      (x) => L.concatenate({ axis: 1 }).apply(pair(x, 1)),
    ]),
  volumes: () =>
    branches([4, 5, 4, 1], [
      ...windows(L.conv3d, { filters: 2, kernelSize: 2 }),
      ...windows(L.maxPooling3d, { poolSize: 2 }),
      ...windows(L.averagePooling3d, { poolSize: 3 }),
      L.timeDistributed({ layer: L.conv2d({ filters: 2, kernelSize: 2 }) }),
    ]),
  sequences: () =>
    branches([7, 3], [
      ...windows(L.conv1d, { filters: 2, kernelSize: 2 }),
      ...windows(L.maxPooling1d, { poolSize: 3 }),
      ...windows(L.averagePooling1d, { poolSize: 2 }),
      L.conv1d({ filters: 2, kernelSize: 2, dilationRate: 2 }),
      L.globalMaxPooling1d(), L.globalAveragePooling1d(), L.spatialDropout1d({ rate: 0.5 }),
      L.softmax({ axis: -1 }), L.dense({ units: 2, activation: "softmax" }),
      L.timeDistributed({ layer: L.dense({ units: 2, activation: "relu" }) }),
      (x) => L.dot({ axes: [2, 2] }).apply(pair(x)),
      (x) => L.dot({ axes: 1 }).apply(pair(x)),
    ]),
  recurrent: () =>
    branches([4, 3], [
      ...[L.simpleRNN, L.lstm, L.gru].flatMap((make) => [
        make({ units: 2 }),
        make({ units: 2, returnSequences: true, goBackwards: true, useBias: false }),
        make({ units: 2, activation: "softsign", recurrentActivation: "sigmoid", dropout: 0.5 }),
        L.bidirectional({ layer: make({ units: 2, returnSequences: true }) }),
        (x) => {
          const [, ...initialState] = make({ units: 2, returnState: true }).apply(x);
          return make({ units: 2 }).apply(x, { initialState });
        },
      ]),
      ...["sum", "mul", "ave"].map((mergeMode) =>
        L.bidirectional({ layer: L.gru({ units: 2 }), mergeMode })
      ),
    ]),
  text: () =>
    tf.sequential({
      layers: [
        L.embedding({ inputDim: 5, outputDim: 3, inputLength: 4 }),
        L.lstm({ units: 3 }),
        L.dense({ units: 2 }),
      ],
    }),
  // As Teachable Machine nests them: a frozen functional model and a head, each in a Sequential.
  nested: () => {
    const conv = L.conv2d({ filters: 3, kernelSize: 3, trainable: false });
    const base = branches([6, 6, 3], [[conv, L.batchNormalization(), L.reLU({ maxValue: 6 })]]);
    const features = tf.sequential({ layers: [base, L.globalAveragePooling2d({})] });
    const head = tf.sequential({
      layers: [
        L.dense({ units: 3, inputShape: [3], activation: "tanh" }),
        L.dense({ units: 3, useBias: false, activation: "softmax" }),
      ],
    });
    return tf.sequential({ layers: [features, head] });
  },
};

let seed = 0;
const uniform = (shape, low, high) => tf.randomUniform(shape, low, high, "float32", ++seed);

async function record(name, folder) {
  const built = MODELS[name]();
  for (const weight of built.weights) {
    weight.write(uniform(weight.shape, /variance|gamma/.test(weight.name) ? 0.5 : -1, 1));
  }
  let saved;
  await built.save(tf.io.withSaveHandler(async (artifacts) => (saved = artifacts)));
  const { modelTopology, weightSpecs, weightData, format, generatedBy, convertedBy } = saved;
  const weightsManifest = [{ paths: ["./weights.bin"], weights: weightSpecs }];
  const document = { modelTopology, format, generatedBy, convertedBy, weightsManifest };
  fs.mkdirSync(folder, { recursive: true });
  fs.writeFileSync(path.join(folder, "model.json"), JSON.stringify(document));
  fs.writeFileSync(path.join(folder, "weights.bin"), Buffer.from(weightData));

  const model = await tf.loadLayersModel(tf.io.fromMemory(saved));
  const runs = [1, 2].map((batch) => {
    const shape = [batch, ...model.inputs[0].shape.slice(1)];
    const limit = name === "activations" ? 8 : 2;
    const x = name === "text" ? uniform(shape, 0, 5).floor() : uniform(shape, -limit, limit);
    return { input: x.arraySync(), outputs: [model.predict(x)].flat().map((y) => y.arraySync()) };
  });
  // A Sequential's input is named after its first layer, as Keras does it.
  const input = model instanceof tf.Sequential ? `${model.layers[0].name}_input` : "x";
  const names = { input, outputs: model.outputNames };
  const record = { version: tf.version.tfjs, names, runs };
  fs.writeFileSync(path.join(folder, "runs.json"), JSON.stringify(record));
}

(async () => {
  for (const name of Object.keys(MODELS)) {
    await record(name, path.join(process.argv[2], name));
  }
})();
