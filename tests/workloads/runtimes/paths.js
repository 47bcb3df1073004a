// paths.js SCENE SECONDS. It prints "ready", waits for a byte, and plays the scene. For each wait or
// spin it prints the monotonic times around it, and V8's own view of the stack.
const fs = require('fs');
const vm = require('vm');

const [scene, seconds] = process.argv.slice(2);
const cell = new Int32Array(new SharedArrayBuffer(4));
const log = [];
let endNs, isQuiet = false, surprise = 0, sink = 0, seed = 1, garbage;

Error.stackTraceLimit = Infinity;
Error.prepareStackTrace = (error, sites) => sites.map((site) => site.getFunctionName() || '?');

function rest() {
  if (isQuiet) return;
  const stack = new Error().stack;
  const start = process.hrtime.bigint();
  if (scene === 'spin') {
    while (process.hrtime.bigint() - start < 3000000n) sink++;
  } else {
    Atomics.wait(cell, 0, 0, 1);
  }
  log.push(`${start} ${process.hrtime.bigint()} ${stack.join(' ')}`);
}

// Four functions of one shape, so that many call paths have the same return addresses.
function north(route) { turn(route); }
function east(route) { turn(route); }
function south(route) { turn(route); }
function west(route) { turn(route); }

function turn(route) {
  if (route < 4) {
    rest();
    // Optimised code has never seen this, and so is thrown away.
    if (surprise === 1 + route) sink += route / 3;
    return;
  }
  switch (route & 3) {
    case 0: north(route >> 2); break;
    case 1: east(route >> 2); break;
    case 2: south(route >> 2); break;
    default: west(route >> 2);
  }
}

function route() {
  seed = seed * 75 % 65537;
  return 64 | seed >> 3 & 63;
}

function goesOn() {
  return process.hrtime.bigint() < endNs;
}

function wander() {
  for (let round = 0; round < 200 || goesOn(); round++) {
    isQuiet = true;
    for (let i = 0; i < (round < 50 ? 0 : 500); i++) turn(route());
    isQuiet = false;
    surprise = round % 200 === 199 ? 2 : 0;
    // A young closure, which the collector moves before its stack is unwound.
    [route()].forEach(function visit(next) { turn(next); });
    for (let i = 0; i < 100; i++) garbage = new Array(1000);
  }
}

// Each plugin gets the addresses of one that was collected.
function churn() {
  for (let number = 1000; number < 1004 || goesOn(); number++) {
    const source = `(rest) => {
      function step${number}() { rest(); }
      return function run${number}() { step${number}(); };
    }`;
    let plugin = new vm.Script(source, { filename: `plugin${number}.js` }).runInThisContext()(rest);
    isQuiet = true;
    for (let i = 0; i < (number % 4 < 2 ? 0 : 30000); i++) plugin();
    isQuiet = false;
    for (let i = 0; i < (number % 3 === 0 ? 2 : 60); i++) plugin();
    plugin = null;
    gc();
  }
}

// Short calls in a fixed order, so that samples fall in prologues and builtins.
class Round { level2(n) { return level3(n) + 1; } }
class Flat { level2(n) { return level3(n) + 2; } }
class Tall { level2(n) { return level3(n) + 3; } }
const shapes = [new Round(), new Flat(), new Tall()];
const table = new Map([[1, 2]]);

function level4(n) { return (table.get(n & 3) || 0) + `${n & 7}`.length; }
function level3(n) { return level4(n) ^ level4(n + 1); }
function level1(n) { return shapes[n % 3].level2(n); }

function level0() {
  while (goesOn()) for (let i = 0; i < 10000; i++) sink = level1(i);
}

fs.writeSync(1, 'ready\n');
fs.readSync(0, Buffer.alloc(1));
setImmediate(() => {
  endNs = process.hrtime.bigint() + BigInt(seconds * 1e9);
  ({ churn, calls: level0 }[scene] || wander)();
  process.stdout.write([...log, 'done\n'].join('\n'), () => fs.readSync(0, Buffer.alloc(1)));
});
