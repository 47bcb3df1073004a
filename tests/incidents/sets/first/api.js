// api.js PORT healthy|cpu
const fs = require('fs');
const spans = fs.openSync(process.env.SPANS, 'a');
let requests = 0;

function renderReport() {
  let sum = 0;
  for (let i = 0; i < 1e7; i++) sum += Math.sqrt(i) % 7;
  return sum;
}

require('http').createServer((request, reply) => {
  if (process.argv[3] === 'cpu' && ++requests % 600 === 0) {
    const start = process.hrtime.bigint();
    renderReport();
    fs.writeSync(spans, `turn ${process.pid} ${start} ${process.hrtime.bigint()}\n`);
  }
  reply.end('ok\n');
}).listen(+process.argv[2], '127.0.0.1');
