// Small helpers for numbers, lists and stretches of time.
"use strict";

/** @typedef {{ start: number, end: number }} Stretch Nanoseconds from the trace's start. */

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}

/** @param {number[]} values */
function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

/**
 * The first item with the highest score; null if there is none.
 * @template T
 * @param {Iterable<T>} items
 * @param {(item: T) => number} scoreOf
 */
function best(items, scoreOf) {
  let [chosen, most] = [/** @type {T | null} */ (null), -Infinity];
  for (const item of items) {
    const score = scoreOf(item);
    if (score > most) [chosen, most] = [item, score];
  }
  return chosen;
}

/**
 * @template T, K
 * @param {Iterable<T>} items
 * @param {(item: T) => K} keyOf
 */
function groupBy(items, keyOf) {
  /** @type {Map<K, T[]>} */
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}

/**
 * Puts off some work until its result is first wanted.
 * @template T
 * @param {() => T} make
 */
function once(make) {
  /** @type {T} */
  let value;
  return () => (value ??= make());
}

/**
 * How many of a sorted list's first items pass.
 * @param {number} count
 * @param {(index: number) => boolean} passes
 */
function countWhile(count, passes) {
  let low = 0;
  for (let high = count; low < high;) {
    const middle = (low + high) >> 1;
    if (passes(middle)) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @param {Stretch} stretch */
function lengthOf({ start, end }) {
  return end - start;
}

/**
 * @param {Stretch} a
 * @param {Stretch} b
 */
function overlap(a, b) {
  return Math.max(Math.min(a.end, b.end) - Math.max(a.start, b.start), 0);
}

/**
 * Unlike an overlap, this holds for an instant too.
 * @param {Stretch} a
 * @param {Stretch} b
 */
function touches(a, b) {
  return a.start <= b.end && b.start <= a.end;
}
