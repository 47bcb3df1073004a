// The trace's threads, CPUs, stacks, findings and series.
"use strict";

/**
 * It also has the figures of its row in `rep threads`.
 * @typedef {Row & Stretch & { index: number, tid: number, tgid: number | null, name: string,
 *   label: string, process: string | null, cgroup: string | null, track: Track }} Thread
 * @typedef {Row & { cpu: number, label: string, track: Track, irqs: Track, softirqs: Track }} Cpu
 * @typedef {Thread | Cpu} Owner
 * @typedef {Stretch & { tid: number | null, cpu: number | null }} Occurrence
 * @typedef {Row & { number: number, text: string, occurrences: Occurrence[] }} Finding
 * @typedef {Row & Stretch & { number: number, legs: [number, number, number][] }} SlowRequest
 */

const STATE_KEYS = STATES.map((state) => `${state}_ns`);

/** @returns {Thread[]} */
function loadThreads() {
  // The tables are joined first, so that each of 10,000 threads is made only once.
  const [figureKeys, ...figures] = data.threads_table.rows;
  const [ownKeys, ...owns] = data.threads;
  const figuresByIndex = new Map(figures.map((/** @type {any[]} */ row) => [row[0], row]));
  const joined = unpack(
    [
      [...ownKeys, ...figureKeys],
      ...owns.map((/** @type {any[]} */ own) => own.concat(figuresByIndex.get(own[0]))),
    ],
    ["label", "lifetime_ns", "end"],
  );
  for (const thread of joined) {
    thread.name ||= "(no name)";
    thread.label = `${thread.name} (${thread.tid})`;
    thread.lifetime_ns = STATE_KEYS.reduce((total, key) => total + thread[key], 0);
    thread.end = thread.start + thread.lifetime_ns;
    thread.track = new Track(thread, `t${thread.index}`, thread.track, STATES);
  }
  return joined;
}

/** @returns {Cpu[]} */
function loadCpus() {
  const figures = new Map(unpack(data.cpus_table.rows).map((row) => [row.cpu, row]));
  const cpus = unpack(data.cpus).map((own) => {
    const cpu = Object.assign(own, figures.get(own.cpu));
    cpu.label = `CPU ${cpu.cpu}`;
    cpu.irqs = new Track(cpu, `i${cpu.cpu}`, cpu.track + 1, ["irq"]);
    cpu.softirqs = new Track(cpu, `s${cpu.cpu}`, cpu.track + 2, ["softirq"]);
    cpu.track = new Track(cpu, `c${cpu.cpu}`, cpu.track, CPU_USES);
    return cpu;
  });
  return cpus.sort((a, b) => a.cpu - b.cpu);
}

/**
 * A finding's first occurrence is its worst, and the others follow in order of time.
 * @returns {Finding[]}
 */
function loadFindings() {
  const others = groupBy(unpack(data.occurrences), (one) => one.finding);
  return data.findings.map((/** @type {Row} */ finding) => {
    const { tid, cpu, start_ns: start, end_ns: end } = finding;
    const requests = slowestRequests.filter((one) => one.number === finding.request);
    const alike = slowestRequests
      .filter((one) => one.name === requests[0]?.name && one !== requests[0])
      .slice(0, finding.count - 1)
      .map((one) => ({ tid: one.end_tid, cpu, start: one.start, end: one.end }));
    const rest = [...(others.get(finding.number) ?? alike)].sort((a, b) => a.start - b.start);
    return { ...finding, occurrences: [{ tid, cpu, start, end }, ...rest] };
  });
}

/** @type {Stretch} */
const WHOLE = { start: data.from_ns, end: Math.max(data.to_ns, data.from_ns + 1) };
const threads = loadThreads();
const cpus = loadCpus();
/** @type {SlowRequest[]} */
const slowestRequests = unpack(data.slowest_requests).map((row) => ({
  ...row,
  start: row.start_ns,
  end: row.start_ns + row.duration_ns,
}));
const findings = loadFindings();
const places = unpack(data.places);

const threadsByIndex = new Map(threads.map((thread) => [thread.index, thread]));
const threadsByTid = groupBy(threads, (thread) => thread.tid);
const threadsByFirstTid = groupBy(threads, (thread) => thread.first_tid || null);
const cpusById = new Map(cpus.map((cpu) => [cpu.cpu, cpu]));

/** @param {number} index */
const threadAt = (index) => threadsByIndex.get(index);
const series = {
  waits: new Series("waits", "overlap", findThread),
  delays: new Series("delays", "start", threadAt),
  off_cpu: new Series("off_cpu", "overlap", threadAt),
  samples: new Series("samples", "start", threadAt),
  work: new Series("work", "start", threadAt),
  locks: new Series("locks", "start", threadAt),
  io: new Series("io", "end", threadAt),
  requests: new Series("requests", "touch", findThread),
};

/**
 * @param {Owner} owner
 * @returns {owner is Cpu}
 */
function isCpu(owner) {
  return "irqs" in owner;
}

/**
 * A tid can be reused, so this takes the holder that lived nearest.
 * @param {number | null} tid
 * @param {number} time
 */
function findThread(tid, time) {
  const holders = tid === null ? [] : (threadsByTid.get(tid) ?? threadsByFirstTid.get(tid) ?? []);
  if (holders.length === 1) return holders[0];
  return best(holders, (thread) => -Math.max(thread.start - time, time - thread.end, 0));
}

/**
 * The names of the classes of events that are in a mask.
 * @param {number} mask
 * @returns {string[]}
 */
function classesIn(mask) {
  return data.class_names.filter(
    (/** @type {string} */ _, /** @type {number} */ bit) => (mask >> bit) & 1,
  );
}

/**
 * Whether any of those classes was.
 * @param {string[]} classes
 */
function wasRecorded(...classes) {
  return classesIn(data.classes).some((name) => classes.includes(name));
}

/** @type {string[][]} */
const decodedStacks = new Array(data.stacks.length);

/**
 * Function names, leaf first.
 * @param {number} index
 */
function stackAt(index) {
  return (decodedStacks[index] ??= new Numbers(data.stacks[index]).all((numbers) =>
    numbers.name(),
  ));
}

/** @param {number} place */
function stacksAt(place) {
  return { user: stackAt(places[place].user), kernel: stackAt(places[place].kernel) };
}

/**
 * "pipe read in call_backend"; empty if the stacks tell nothing.
 * @param {number} place
 */
function describePlace(place) {
  return [places[place].what, places[place].function].filter(Boolean).join(" in ");
}

/**
 * "1.083329 s (12:52:25.810 UTC)"
 * @param {number} ns
 */
function showMoment(ns) {
  const date = new Date(data.wall_from_us / 1e3 + (ns - data.from_ns) / 1e6);
  if (data.wall_from_us === null || Number.isNaN(date.getTime())) return showInstant(ns);
  return `${showInstant(ns)} (${date.toISOString().slice(-13, -1)} UTC)`;
}

/**
 * A command line about a stretch of this trace.
 * @param {string} command
 * @param {Stretch} stretch
 */
function commandFor(command, { start, end }, options = "") {
  const instant = (/** @type {number} */ ns) => `${(ns / 1e9).toFixed(9).replace(/\.?0+$/, "")}s`;
  const window = `--from ${instant(Math.max(Math.floor(start), 0))} --to ${instant(Math.ceil(end))}`;
  return `${data.program} ${command} ${data.file} ${options}${window}`;
}
