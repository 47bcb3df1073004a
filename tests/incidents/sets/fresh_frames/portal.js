// portal.js PORT: /session derives a key on the event loop, and /invoice waits there for a worker.
const { pbkdf2Sync } = require('crypto');
const { Worker, isMainThread, workerData } = require('worker_threads');

const IDLE = 0;
const BUSY = 1;

function deriveSessionKey() {
  for (const end = Date.now() + 280; Date.now() < end;) {
    pbkdf2Sync('secret', 'salt', 5000, 32, 'sha256');
  }
}

function totalLineItems() {
  let total = 0;
  for (const end = Date.now() + 320; Date.now() < end;) {
    for (let i = 0; i < 100000; i++) total += Math.sqrt(i);
  }
  return total;
}

function awaitInvoice(state) {
  Atomics.store(state, 0, BUSY);
  Atomics.notify(state, 0);
  Atomics.wait(state, 0, BUSY);
}

if (isMainThread) {
  const state = new Int32Array(new SharedArrayBuffer(4));
  new Worker(__filename, { workerData: state }).on('online', () => {
    require('http').createServer((request, reply) => {
      if (request.url === '/session') deriveSessionKey();
      if (request.url === '/invoice') awaitInvoice(state);
      reply.end('ok\n');
    }).listen(+process.argv[2], '127.0.0.1');
  });
} else {
  for (;;) {
    Atomics.wait(workerData, 0, IDLE);
    totalLineItems();
    Atomics.store(workerData, 0, IDLE);
    Atomics.notify(workerData, 0);
  }
}
