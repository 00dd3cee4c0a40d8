// web.py runs this in a folder that holds the package `net` and onnxruntime-web.
// The argument names a task. What it takes comes as JSON on standard input, and what it gives is printed.
import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { text } from "node:stream/consumers";
import { pathToFileURL } from "node:url";

const here = pathToFileURL("./");
const ort = createRequire(here)("onnxruntime-web");
const { load } = await import(new URL("net/net.mjs", here));

function decoded(_, value) {
  if (value?.base64 === undefined) return value;
  const Data = new ort.Tensor(value.type, []).data.constructor;
  return new ort.Tensor(value.type, new Data(Uint8Array.from(Buffer.from(value.base64, "base64")).buffer), value.dims);
}

function encoded(_, value) {
  if (!ArrayBuffer.isView(value?.data)) return value;
  return { type: value.type, dims: value.dims, base64: Buffer.from(value.data.buffer).toString("base64") };
}

async function medianMs(call, turnMs) {
  const times = [];
  for (let spent = 0; spent < turnMs || times.length < 2; spent += times.at(-1)) {
    const before = performance.now();
    await call();
    times.push(performance.now() - before);
  }
  return Float64Array.from(times).sort()[Math.floor(times.length / 2)];
}

const tasks = {
  outputs: async ({ feeds }) => (await load()).run(feeds),

  async race({ model, feeds, rounds, turnMs }) {
    ort.env.wasm.numThreads = 1;
    const engines = { onnxc: await load(), peer: await ort.InferenceSession.create(await readFile(model)) };
    const times = { onnxc: [], peer: [] };
    while (times.peer.length < rounds) {
      for (const name in engines) times[name].push(await medianMs(() => engines[name].run(feeds), turnMs));
    }
    return times;
  },
};
const given = JSON.parse(await text(process.stdin), decoded);
console.log(JSON.stringify(await tasks[process.argv[2]](given), encoded));
