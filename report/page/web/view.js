// What the reader is looking at. Parts of the page change it, and watch it for changes.
"use strict";

const SHORTEST_VIEW_NS = 200;

const view = {
  // What the timeline shows.
  start: WHOLE.start,
  end: WHOLE.end,
  /** @type {Picked | null} It is outlined, and described under the timeline. */
  pick: null,
  /** @type {Picked | null} Why explains it. It stays while its own steps are picked. */
  asked: null,
  /** @type {Picked | null} Its threads are the first rows. It stays while spans are clicked. */
  pinned: null,

  // The selection, which narrows every table and graph.
  /** @type {Stretch | null} */
  stretch: null,
  search: "",
  chosen: "", // Threads' indexes, with commas; or "p" and a process's id.

  table: "",
  sort: "", // A column's key, after "-" if the order is the reverse of its usual one.
  arrows: true,
  look: 0, // Counts changes of colour and size.
};

/** @typedef {keyof typeof view} ViewKey */

/** @type {ViewKey[]} */
const SELECTION_KEYS = ["stretch", "search", "chosen"];
const VIEW_KEYS = /** @type {ViewKey[]} */ (Object.keys(view));

/** @type {{ keys: ViewKey[], render: () => void }[]} */
const watchers = [];

/**
 * Calls `render` now, and whenever one of those keys changes.
 * @param {ViewKey[]} keys
 * @param {() => void} render
 */
function watch(keys, render) {
  watchers.push({ keys, render });
  render();
}

/** @param {Partial<typeof view>} changes */
function change(changes) {
  const changed = VIEW_KEYS.filter((key) => key in changes && view[key] !== changes[key]);
  Object.assign(view, changes);
  for (const { keys, render } of watchers) {
    if (keys.some((key) => changed.includes(key))) render();
  }
}

/** @param {Stretch} stretch */
function showStretch({ start, end }) {
  const length = Math.min(Math.max(end - start, SHORTEST_VIEW_NS), lengthOf(WHOLE));
  const from = clamp((start + end - length) / 2, WHOLE.start, WHOLE.end - length);
  change({ start: from, end: from + length });
}

/** @param {Stretch} stretch */
function showWithMargin(stretch) {
  const [start, end] = [stretch.start, stretch.end].map((ns) => clamp(ns, WHOLE.start, WHOLE.end));
  const margin = (end - start) / 4 || Math.min(lengthOf(view), 1e6) / 2;
  showStretch({ start: start - margin, end: end + margin });
}

/**
 * @param {number} factor
 * @param {number} pivot
 */
function zoom(factor, pivot) {
  const kept = Math.max(factor, SHORTEST_VIEW_NS / lengthOf(view));
  showStretch({
    start: pivot - (pivot - view.start) * kept,
    end: pivot + (view.end - pivot) * kept,
  });
}

/** @param {number} ns */
function pan(ns) {
  showStretch({ start: view.start + ns, end: view.end + ns });
}
