// thumbnails.js PORT: a request for /convert runs a command, and waits for it on the event loop.
const fs = require('fs');
const { execFileSync } = require('child_process');
const spans = fs.openSync(process.env.SPANS, 'a');

require('http').createServer((request, reply) => {
  if (request.url === '/convert') {
    const start = process.hrtime.bigint();
    execFileSync('sh', ['-c', 'head -c 40M /dev/zero | gzip >/dev/null']);
    fs.writeSync(spans, `turn ${process.pid} ${start} ${process.hrtime.bigint()}\n`);
  }
  reply.end('ok\n');
}).listen(+process.argv[2], '127.0.0.1');
