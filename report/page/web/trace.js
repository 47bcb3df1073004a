// The trace, as `rep html` stored it in the page. Times are nanoseconds from the trace's start.
"use strict";

const STATES = ["running", "runnable", "throttled", "sleeping", "blocked", "unknown"];
const CPU_USES = ["busy", "idle", "unknown", "offline"];
const CONTEXTS = ["task", "softirq", "hardirq", "NMI", "unknown"];

// These mirror report/page/track.h.
const MIXED = 7;
const HEAD = { kind: 7, gap: 8, more: 16 };
const NOTE = {
  iowait: 1,
  inferred: 2,
  preempted: 4,
  lost: 8,
  anomaly: 16,
  woken: 32,
  timer: 64,
  leftOut: 128,
  object: 256,
  ready: 512,
  lock: 1024,
  peer: 2048,
};
const DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
const DIGIT_VALUES = new Uint8Array(128);
[...DIGITS].forEach((digit, value) => (DIGIT_VALUES[digit.charCodeAt(0)] = value));

// One row's spans, in time order. A span is one interval, or a summary of `count` short ones.
class Track {
  #text;
  #at = 0;
  #spans = null;

  // `kinds` names a span's kind, and `origin` is where the first one counts from.
  constructor(owner, text, kinds, origin) {
    this.owner = owner;
    this.#text = text;
    this.kinds = kinds;
    this.origin = origin;
  }

  get spans() {
    return (this.#spans ??= this.#decode());
  }

  // The index of the first span that ends after `time`.
  indexAt(time) {
    const spans = this.spans;
    let [low, high] = [0, spans.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (spans[middle].end > time) high = middle;
      else low = middle + 1;
    }
    return low;
  }

  // The span at `time`, or else the nearest one within `reach`.
  spanNear(time, reach = 0) {
    const index = this.indexAt(time);
    const [before, after] = [this.spans[index - 1], this.spans[index]];
    const [behind, ahead] = [time - (before?.end ?? -Infinity), (after?.start ?? Infinity) - time];
    if (Math.min(behind, ahead) > reach || !this.spans.length) return null;
    return ahead <= behind ? after : before;
  }

  // The spans that overlap a stretch.
  *between(from, to) {
    const spans = this.spans;
    for (let i = this.indexAt(from); i < spans.length && spans[i].start < to; i++) yield spans[i];
  }

  #number() {
    let value = 0;
    for (let scale = 1; ; scale *= 32) {
      const digit = DIGIT_VALUES[this.#text.charCodeAt(this.#at++)];
      value += (digit & 31) * scale;
      if (!(digit & 32)) return value;
    }
  }

  #decode() {
    const spans = [];
    for (let end = this.origin; this.#at < this.#text.length;) {
      const head = this.#number();
      const start = end + (head & HEAD.gap ? this.#number() : 0);
      end = start + this.#number();
      const span = {
        track: this,
        index: spans.length,
        start,
        end,
        kind: this.kinds[head & HEAD.kind] ?? null,
        who: this.#number() - 1,
        count: 1,
        shares: null,
        notes: 0,
        place: 0,
        object: null,
        wake: null,
      };
      if ((head & HEAD.kind) === MIXED) {
        span.count = this.#number();
        span.shares = this.kinds.map(() => this.#number() / 1000);
      } else if (head & HEAD.more) {
        this.#decodeWait(span);
      }
      spans.push(span);
    }
    return spans;
  }

  #decodeWait(span) {
    span.notes = this.#number();
    span.place = this.#number();
    if (span.notes & NOTE.object)
      span.object = { name: this.#number() - 1, holder: this.#number() - 1 };
    if (!(span.notes & NOTE.woken)) return;
    const context = CONTEXTS[this.#number()];
    span.wake = { context, cpu: this.#number() - 1, who: this.#number() - 1 };
  }
}

// A table is stored as its keys and then its rows.
function unpack([keys, ...rows]) {
  return rows.map((row) => Object.fromEntries(keys.map((key, index) => [key, row[index]])));
}

function loadTrace() {
  const data = JSON.parse(byId("data").textContent);
  const track = (owner, index, kinds) =>
    new Track(owner, data.tracks[index] ?? "", kinds, data.from_ns);

  for (const key of ["threads", "cpus", "waits", "heat", "losses", "work", "locks", "requests"]) {
    data[key] = unpack(data[key]);
  }
  for (const thread of data.threads) {
    thread.name = visible(thread.name) || "(no name)";
    thread.lifetime_ns = sum(STATES.map((state) => thread[`${state}_ns`]));
    thread.end_ns = thread.start_ns + thread.lifetime_ns;
    thread.label = `${thread.name} (${thread.tid})`;
    thread.searchText = `${thread.name}\n${thread.cgroup ?? ""}`.toLowerCase();
    thread.track = track(thread, thread.track, STATES);
  }
  for (const cpu of data.cpus) {
    cpu.label = `CPU ${cpu.cpu}`;
    cpu.irqs = track(cpu, cpu.track + 1, ["irq"]);
    cpu.softirqs = track(cpu, cpu.track + 2, ["softirq"]);
    cpu.track = track(cpu, cpu.track, CPU_USES);
  }
  for (const wait of data.waits) wait.kind = STATES[wait.kind] ?? "idle";
  data.places = data.places.map(([user, kernel, ...words]) => [
    data.stacks[user],
    data.stacks[kernel],
    ...words,
  ]);
  data.cpus.sort((a, b) => a.cpu - b.cpu);
  data.to_ns = Math.max(data.to_ns, data.from_ns + 1);
  data.names = data.names.map(visible);
  return data;
}

const trace = loadTrace();
const threadsByIndex = new Map(trace.threads.map((thread) => [thread.index, thread]));
const cpusById = new Map(trace.cpus.map((cpu) => [cpu.cpu, cpu]));

function isCpu(owner) {
  return "irqs" in owner;
}

// A tid can be reused, so this takes the holder that lived nearest to `time`.
function findThread(tid, time) {
  const distance = (thread) => Math.max(thread.start_ns - time, time - thread.end_ns, 0);
  const holders = trace.threads.filter((thread) => thread.tid === tid);
  return holders.sort((a, b) => distance(a) - distance(b))[0] ?? null;
}

// Gives each thread the stretches in which it had one of the page's requests.
function placeRequests() {
  for (const request of trace.requests) {
    request.name = visible(request.name);
    for (const [tid, start, end] of request.legs) {
      const thread = findThread(tid, start);
      if (thread) (thread.requests ??= []).push({ start, end, request });
    }
  }
}

placeRequests();

function threadName(index) {
  return threadsByIndex.get(index)?.name ?? "(not listed)";
}

// Where a thread waited: function names, leaf first.
function stacksAt(place) {
  const [user, kernel] = trace.places[place];
  const names = (stack) => stack.map((index) => trace.names[index]);
  return { user: names(user), kernel: names(kernel) };
}

// "pipe read in call_backend"; empty if the stacks tell nothing.
function describePlace(place) {
  const [, , ...words] = trace.places[place];
  return words
    .map((index) => trace.names[index])
    .filter(Boolean)
    .join(" in ");
}

function showWallTime(ns) {
  const date = new Date(trace.wall_from_us / 1e3 + (ns - trace.from_ns) / 1e6);
  return trace.wall_from_us === null ? null : `${date.toISOString().slice(-13, -1)} UTC`;
}

// A command line about a stretch of this trace.
function commandFor(command, from, to, options = "") {
  const instant = (ns) => `${(ns / 1e9).toFixed(9).replace(/\.?0+$/, "")}s`;
  const window = `--from ${instant(Math.floor(from))} --to ${instant(Math.ceil(to))}`;
  return `${trace.program} ${command} ${trace.file} ${options}${window}`;
}
