// Score rows with a graph that `ovig export` wrote, without Python or ovig.
//
//     node score.mjs model.onnx < rows.jsonl
//
// Each line is a row as a JSON object, in which a null or a missing key is a gap. Each answer is a
// line too, with the probabilities in the order of the model's classes.

import { readFileSync } from "node:fs";
import { InferenceSession, Tensor } from "onnxruntime-web";

const session = await InferenceSession.create(readFileSync(process.argv[2]));
const lines = readFileSync(0, "utf8").split("\n");
const rows = lines.filter((line) => line.trim()).map((line) => JSON.parse(line));

const inputs = {};
for (const { name, type } of session.inputMetadata) {
  const cells =
    type === "string"
      ? rows.map((row) => String(row[name] ?? "").trim())
      : Float64Array.from(rows, (row) => row[name] ?? NaN);
  inputs[name] = new Tensor(type, cells, [rows.length, 1]);
}

const { label, probabilities } = await session.run(inputs);
const classes = probabilities.dims[1];
rows.forEach((_, row) => {
  const own = probabilities.data.subarray(row * classes, (row + 1) * classes);
  console.log(JSON.stringify({ label: String(label.data[row]), probabilities: [...own] }));
});
