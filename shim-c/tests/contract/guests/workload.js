// Buffers, compression in the thread pool, workers and a child process: Node's users of malloc.
const { execFileSync } = require("node:child_process");
const { createHash } = require("node:crypto");
const { once } = require("node:events");
const { promisify } = require("node:util");
const { Worker, isMainThread, parentPort, workerData } = require("node:worker_threads");
const zlib = require("node:zlib");

async function work(seed) {
  const buffers = [];
  for (let i = 0; i < 1000; i++) buffers.push(Buffer.alloc((i * i * seed) % 20011, `${i},`));
  const packed = await Promise.all(buffers.map((buffer) => promisify(zlib.gzip)(buffer)));
  return new Uint8Array(Buffer.concat(packed.map((buffer) => zlib.gunzipSync(buffer))));
}

async function main() {
  const workers = [1, 2, 3, 4].map((seed) => new Worker(__filename, { workerData: seed }));
  for (const [bytes] of await Promise.all(workers.map((worker) => once(worker, "message"))))
    console.log(createHash("sha256").update(bytes).digest("hex"));
  console.log(execFileSync(process.execPath, ["-p", "6 * 7"], { encoding: "utf8" }));
}

// The buffer is handed over, so one thread allocates it and another frees it.
if (isMainThread) main();
else work(workerData).then((bytes) => parentPort.postMessage(bytes, [bytes.buffer]));
