// Waits for a CPU, by time and by length, for the histogram and the heat map.
"use strict";

// These mirror report/page/gather.h. Bin n holds the waits from 2^n µs to twice that.
const BINS = 32;
const HEAT_COLUMNS = 120;
const LEAST_BINS = 12;

/**
 * @typedef {Stretch & { ns: number, thread: Thread | null, one?: Case }} Delay
 * @typedef {{ column: number, bin: number, count: number, longest: Delay | null }} HeatCell
 */

/** @param {number} bin */
function binStart(bin) {
  return bin ? 1024 * 2 ** bin : 0;
}

/** @param {number} ns */
function binOf(ns) {
  return clamp(Math.floor(Math.log2(ns)) - 10, 0, BINS - 1);
}

/** @param {number} bin */
function describeBin(bin) {
  return `${showTime(binStart(bin))} to ${showTime(binStart(bin + 1))}`;
}

/** The cells for all threads and the whole window, which are always exact. */
const wholeHeat = once(() =>
  new Numbers(data.heat).all((numbers) => {
    const [count, thread, start] = [numbers.next(), threadAt(numbers.next()), numbers.signed()];
    const length = numbers.signed();
    return { count, start, end: start + length, ns: length - numbers.signed(), thread };
  }),
);

const binCount = once(() => {
  const longest = best([...wholeHeat(), ...series.delays.cases()], (delay) => delay.ns);
  return Math.max(binOf(longest?.ns ?? 0) + 2, LEAST_BINS);
});

/**
 * A wait that outlasts the trace is in no count, but can be a cell's longest.
 * @param {Scope} scope
 */
function heatOf({ stretch, threads }) {
  const shown = stretch ?? WHOLE;
  const columnNs = Math.floor(lengthOf(shown) / HEAT_COLUMNS) + 1;
  const columnOf = (/** @type {number} */ time) =>
    clamp(Math.floor((time - shown.start) / columnNs), 0, HEAT_COLUMNS - 1);
  /** @type {Map<number, HeatCell>} */
  const cells = new Map();
  /** @type {(column: number, ns: number, count: number, delay?: Delay) => void} */
  const add = (column, ns, count, delay) => {
    const key = column * BINS + binOf(ns);
    if (!cells.has(key)) cells.set(key, { column, bin: binOf(ns), count: 0, longest: null });
    const cell = cells.get(key);
    cell.count += count;
    if (delay && !(cell.longest?.ns >= ns)) cell.longest = delay;
  };
  const isWhole = !stretch && !threads;
  let approximate = false;

  if (isWhole)
    for (const delay of wholeHeat()) add(columnOf(delay.start), delay.ns, delay.count, delay);
  for (const one of series.delays.cases()) {
    const { start, end, ns, thread, others, subject } = one;
    approximate ||= Boolean(threads) && one.hasLostThread;
    if (isWhole ? !subject.unfinished : threads && !threads.has(thread)) continue;
    if (series.delays.holds(one, shown))
      add(columnOf(start), ns, subject.unfinished ? 0 : 1, { start, end, ns, thread, one });
    const count = subject.unfinished ? 0 : shareOfOthers(one, stretch) * others?.count;
    if (!count) continue;
    const [first, last] = [columnOf(others.start), columnOf(others.end)];
    for (let column = first; column <= last; column++)
      add(column, others.ns / others.count, count / (last - first + 1));
    approximate = true;
  }
  return { cells: [...cells.values()], shown, columnNs, approximate };
}

/** @param {Delay} delay */
function pickOfDelay(delay) {
  const isIt = (/** @type {Case} */ one) =>
    one.start === delay.start && one.thread === delay.thread;
  const one = delay.one ?? series.delays.cases().find(isIt);
  return one ? pickOfCase(one) : delay.thread ? pickOfStretch(delay.thread.track, delay) : null;
}

/**
 * How many waits are in each bin.
 * @param {Scope} scope
 */
function histogramOf(scope) {
  const counts = new Array(binCount()).fill(0);
  if (scope.threads && !scope.stretch) {
    for (const { bins } of scope.threads)
      new Numbers(bins).all((numbers) => numbers.next()).forEach((n, bin) => (counts[bin] += n));
    return { counts, approximate: false };
  }
  const { cells, approximate } = heatOf(scope);
  for (const { bin, count } of cells) counts[bin] += count;
  return { counts: counts.map(Math.round), approximate };
}
