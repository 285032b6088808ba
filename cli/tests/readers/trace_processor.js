// Runs the WebAssembly build of Perfetto's trace processor, which expects to be a web worker.
// Usage: node trace_processor.js FOLDER < requests > replies
const fs = require("node:fs");
const path = require("node:path");
const vm = require("node:vm");

const folder = process.argv[2];
const contents = (name) => fs.readFileSync(path.join(folder, name));

class XMLHttpRequest {
  open(_method, name) {
    this.response = contents(name);
  }
  send() {}
}

const worker = vm.createContext({
  WorkerGlobalScope: class {},
  XMLHttpRequest,
  location: { href: "" },
  console: new console.Console(process.stderr),
  Uint8Array,
  TextDecoder,
  URL,
  crypto: require("node:crypto").webcrypto,
  performance,
  setTimeout,
});
worker.self = worker;
vm.runInContext(contents("engine_bundle.js").toString(), worker);

const port = { postMessage: (bytes) => process.stdout.write(bytes) };
worker.onmessage({ data: port });
// The engine finishes starting in a promise, which has run by the next turn of the event loop.
setImmediate(() => port.onmessage({ data: new Uint8Array(fs.readFileSync(0)) }));
