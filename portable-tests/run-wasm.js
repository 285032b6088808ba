// Runs a program that was built for wasm32-unknown-unknown. A panic is a trap, which fails this.
const { readFileSync } = require("node:fs");

const compiled = new WebAssembly.Module(readFileSync(process.argv[2]));
process.exitCode = new WebAssembly.Instance(compiled).exports.main(0, 0);
