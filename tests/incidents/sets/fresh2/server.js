// server.js PORT gc|polls
const fs = require('fs');
const { performance, PerformanceObserver } = require('perf_hooks');
const spans = fs.openSync(process.env.SPANS, 'a');
const mode = process.argv[3];

function logSpan(label, start, end) {
  fs.writeSync(spans, `${label} ${process.pid} ${start} ${end}\n`);
}

const sessions = Array.from({ length: mode === 'gc' ? 2e6 : 0 }, (_, id) => ({ id, cart: [id] }));
let next = 0;
if (mode === 'gc') {
  const origin = process.hrtime.bigint() - BigInt(Math.round(performance.now() * 1e6));
  const at = (ms) => origin + BigInt(Math.round(ms * 1e6));
  new PerformanceObserver((list) => {
    for (const each of list.getEntries()) {
      logSpan('pause', at(each.startTime), at(each.startTime + each.duration));
    }
  }).observe({ entryTypes: ['gc'] });
}

// Each poll is answered when the next event comes.
let polls = [];
setInterval(() => {
  for (const reply of polls) reply.end('ok\n');
  polls = [];
}, 1300);

require('http').createServer((request, reply) => {
  if (request.url === '/poll') return polls.push(reply);
  for (let i = 0; sessions.length && i < 600; i++) {
    sessions[next = (next + 1) % sessions.length] = { id: next, cart: [i] };
  }
  reply.end('ok\n');
}).listen(+process.argv[2], '127.0.0.1');
