// Runs Perfetto's trace processor as its UI does: as a worker that is sent requests in bytes.
// Usage: node trace_processor.js FOLDER. FOLDER has engine_bundle.js and trace_processor.wasm.
// Each line of input is a request, and each line of output its replies, both in base 64.
const fs = require("fs");
const path = require("path");
const readline = require("readline");
const vm = require("vm");

const folder = process.argv[2];

globalThis.self = { location: { href: "" } };
globalThis.importScripts = () => {};
globalThis.XMLHttpRequest = class {
  open(_, name) {
    this.response = fs.readFileSync(path.join(folder, name));
  }
  send() {}
};
console.log = console.warn = console.error;
vm.runInThisContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"));

const replies = [];
const port = { postMessage: (bytes) => replies.push(bytes) };

self.onmessage({ data: port });
readline.createInterface({ input: process.stdin }).on("line", (line) => {
  port.onmessage({ data: Buffer.from(line, "base64") });
  process.stdout.write(Buffer.concat(replies.splice(0)).toString("base64") + "\n");
});
