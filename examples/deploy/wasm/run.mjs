import { readFileSync } from "node:fs";

const picture = readFileSync(new URL("../seven.csv", import.meta.url), "utf8").split(",").map(Number);
const { instance } = await WebAssembly.instantiate(readFileSync(process.argv[2]));
const { memory, input, output, infer, _initialize } = instance.exports;

_initialize();
new Float32Array(memory.buffer, input(), picture.length).set(picture);
const status = infer();
if (status !== 0) throw new Error(`the model failed with status ${status}`);

const probabilities = new Float32Array(memory.buffer, output(), 10);
const best = Math.max(...probabilities);
console.log(`digit ${probabilities.indexOf(best)}, ${Math.floor(best * 10000)} in 10000`);
