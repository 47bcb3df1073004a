// What a row of the timeline shows. report/page/track_text.c writes it.
"use strict";

const STATES = ["running", "runnable", "throttled", "sleeping", "blocked", "unknown"];
const CPU_USES = ["busy", "idle", "unknown", "offline"];
const CONTEXTS = ["task", "softirq", "hardirq", "NMI", "unknown"];

// These mirror report/page/span_list.h.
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
  cut: 4096,
  presumed: 8192,
  unsampled: 16384,
};

/**
 * One interval, or a summary of `count` short ones.
 * @typedef {object} Span
 * @property {Track} track
 * @property {number} index
 * @property {number} start
 * @property {number} end
 * @property {string | null} kind Null for a summary.
 * @property {number | null} who A thread's CPU, a CPU's thread, or an interrupt's name less one.
 * @property {number} notes
 * @property {number} count
 * @property {number[] | null} shares Of a summary's time, by kind.
 * @property {number} place
 * @property {{ name: string, holder: number | null } | null} object
 * @property {{ context: string, cpu: number | null, who: number | null } | null} wake
 */

// A page has half a million spans, so they are kept as columns, and made into objects on demand.
class Track {
  #text;
  /**
   * @type {Record<"starts" | "ends" | "kinds" | "whos" | "notes" | "rests" | "shares", number[]>}
   */
  #columns = null;

  /**
   * @param {Owner} owner
   * @param {string} id
   * @param {number} index
   * @param {string[]} kinds
   */
  constructor(owner, id, index, kinds) {
    this.owner = owner;
    this.id = id;
    this.kinds = kinds;
    this.#text = data.tracks[index] ?? "";
  }

  /** `rests` has where the rest of each span is: in `shares` for a summary, else in the text. */
  get columns() {
    return (this.#columns ??= this.#decode());
  }

  /**
   * The index of the first span that ends after that time.
   * @param {number} time
   */
  indexAt(time) {
    const { ends } = this.columns;
    return countWhile(ends.length, (index) => ends[index] <= time);
  }

  /**
   * @param {number} index
   * @returns {Span | null}
   */
  span(index) {
    const { starts, ends, kinds, whos, notes, rests, shares } = this.columns;
    if (!(index in starts)) return null;
    const rest = rests[index];
    const isMixed = kinds[index] === MIXED;
    /** @type {Span} */
    const span = {
      track: this,
      index,
      start: starts[index],
      end: ends[index],
      kind: isMixed ? null : this.kinds[kinds[index]],
      who: whos[index] ? whos[index] - 1 : null,
      notes: notes[index],
      count: isMixed ? shares[rest - 1] : 1,
      shares: isMixed ? shares.slice(rest, rest + this.kinds.length) : null,
      place: 0,
      object: null,
      wake: null,
    };
    if (!isMixed && rest) readWait(new Numbers(this.#text, rest), span);
    return span;
  }

  /**
   * The span at that time, or else the nearest within reach.
   * @param {number} time
   */
  spanNear(time, reach = 0) {
    const index = this.indexAt(time);
    const near = [this.span(index), this.span(index - 1)].filter(Boolean);
    const distance = (/** @type {Span} */ span) => Math.max(span.start - time, time - span.end, 0);
    const nearest = best(near, (span) => -distance(span));
    return nearest && distance(nearest) <= reach ? nearest : null;
  }

  /**
   * The spans that overlap a stretch.
   * @param {Stretch} stretch
   */
  *within({ start, end }) {
    const { starts } = this.columns;
    for (let i = this.indexAt(start); starts[i] < end; i++) yield this.span(i);
  }

  /**
   * The time of each kind in a stretch.
   * @param {Stretch} stretch
   */
  times({ start, end }) {
    const { starts, ends, kinds, rests, shares } = this.columns;
    const ns = this.kinds.map(() => 0);
    let approximate = false;
    for (let i = this.indexAt(start); starts[i] < end; i++) {
      const length = Math.min(ends[i], end) - Math.max(starts[i], start);
      if (kinds[i] !== MIXED) ns[kinds[i]] += length;
      else for (let k = 0; k < ns.length; k++) ns[k] += length * shares[rests[i] + k];
      approximate ||= kinds[i] === MIXED;
    }
    return { ns: ns.map(Math.round), approximate };
  }

  #decode() {
    /** @type {number[][]} */
    const [starts, ends, kinds, whos, notes, rests, shares] = [[], [], [], [], [], [], []];
    const numbers = new Numbers(this.#text);
    for (let end = data.from_ns; !numbers.isOver;) {
      const head = numbers.next();
      const start = end + (head & HEAD.gap ? numbers.next() : 0);
      end = start + numbers.next();
      starts.push(start);
      ends.push(end);
      kinds.push(head & HEAD.kind);
      whos.push(numbers.next());
      const note = head & HEAD.more ? numbers.next() : 0;
      notes.push(note);
      if ((head & HEAD.kind) === MIXED) {
        rests.push(shares.push(numbers.next()));
        for (let k = 0; k < this.kinds.length; k++) shares.push(numbers.next() / 1000);
      } else if (head & HEAD.more) {
        rests.push(numbers.at);
        const count = 1 + (note & NOTE.object ? 2 : 0) + (note & NOTE.woken ? 3 : 0);
        for (let i = 0; i < count; i++) numbers.next();
      } else {
        rests.push(0);
      }
    }
    return { starts, ends, kinds, whos, notes, rests, shares };
  }
}

/**
 * @param {Numbers} numbers
 * @param {Span} span
 */
function readWait(numbers, span) {
  span.place = numbers.next();
  if (span.notes & NOTE.object) span.object = { name: numbers.name(), holder: numbers.id() };
  if (span.notes & NOTE.woken)
    span.wake = { context: CONTEXTS[numbers.next()], cpu: numbers.id(), who: numbers.id() };
}

/**
 * Whether any of a span is unknown or inferred.
 * @param {Track} track
 * @param {number} index
 */
function isDoubtful(track, index) {
  const { kinds, notes, rests, shares } = track.columns;
  const unknown = track.kinds.indexOf("unknown");
  if (kinds[index] === unknown || notes[index] & NOTE.inferred) return true;
  return kinds[index] === MIXED && unknown >= 0 && shares[rests[index] + unknown] > 0;
}
