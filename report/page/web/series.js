// The cases behind a table or a graph, summed for a selection. See report/page/series.h.
"use strict";

/**
 * One case, or the longest of several.
 * @typedef {object} Case
 * @property {Series} series
 * @property {number} index
 * @property {Row} subject
 * @property {Thread | null} thread
 * @property {boolean} hasLostThread
 * @property {number} start
 * @property {number} end
 * @property {number} ns What it counts for.
 * @property {number | null} cpu
 * @property {(Stretch & { count: number, ns: number }) | null} others
 * @property {number[]} extras Of all of them.
 * @property {"near" | "far" | "any"} zone Whether they all lie near findings, or all away from them.
 */

/**
 * @typedef {object} Tally
 * @property {Case} first
 * @property {number} count
 * @property {number} total_ns
 * @property {number} max_ns
 * @property {number[]} extras
 * @property {number[]} lengths Of the cases that are known singly.
 * @property {Set<Thread>} threads
 * @property {Case | null} worst
 * @property {number} untimed Softirqs that were only counted, and are part of the count.
 * @property {number} unfinished These count in no other figure.
 * @property {Case | null} worstUnfinished
 * @property {boolean} approximate
 */

/** @typedef {"start" | "end" | "touch" | "overlap"} Rule What puts a case in a stretch, in rep. */

/** @type {Stretch[]} */
const FOCUSES = unpack(data.focuses);

class Series {
  /**
   * @param {string} name
   * @param {Rule} rule
   * @param {(id: number, time: number) => Thread} findOwner
   */
  constructor(name, rule, findOwner) {
    this.name = name;
    this.rule = rule;
    this.cases = once(() => this.#decode(findOwner));
    this.byThread = once(() => groupBy(this.cases(), (one) => one.thread));
  }

  /**
   * @param {(id: number, time: number) => Thread} findOwner
   * @returns {Case[]}
   */
  #decode(findOwner) {
    const stored = data[this.name];
    const subjects = unpack(stored.subjects);
    let [start, index] = [0, 0];
    return new Numbers(stored.records).all((numbers) => {
      const subject = subjects[numbers.next()];
      const owner = numbers.next();
      start += numbers.signed();
      const length = numbers.signed();
      const ns = length - numbers.signed();
      const cpu = numbers.id();
      const count = numbers.next();
      const others = count ? { count, ns: numbers.signed(), start: 0, end: 0 } : null;
      if (others) {
        others.start = start + numbers.signed();
        others.end = others.start + numbers.signed();
      }
      return {
        series: this,
        zone: !stored.has_near ? "any" : index < stored.far_count ? "far" : "near",
        index: index++,
        subject,
        thread: owner < 2 ? null : (findOwner(owner - 2, start + length) ?? null),
        hasLostThread: owner === 0,
        start,
        end: start + length,
        ns,
        cpu,
        others,
        extras: stored.has_extras ? [numbers.signed(), numbers.signed()] : [],
      };
    });
  }

  /**
   * Whether a record's longest case counts in a stretch.
   * @param {Case} one
   * @param {Stretch} stretch
   */
  holds(one, stretch) {
    const end = stretch.end >= data.to_ns ? Infinity : stretch.end;
    if (this.rule === "overlap") return overlap(one, stretch) > 0;
    if (this.rule === "touch" || one.subject.unfinished)
      return one.start < end && one.end >= stretch.start;
    return one[this.rule] >= stretch.start && one[this.rule] < end;
  }

  /**
   * @template K
   * @param {Scope} scope
   * @param {(one: Case) => K} keyOf
   */
  tally({ stretch, threads }, keyOf) {
    /** @type {Map<K, Tally>} */
    const tallies = new Map();
    const doubted = [];
    for (const one of this.cases()) {
      const isHeld = !stretch || this.holds(one, stretch);
      const share = shareOfOthers(one, stretch);
      if (!isHeld && !share) continue;
      if (threads && !threads.has(one.thread)) {
        if (one.hasLostThread) doubted.push(keyOf(one));
        continue;
      }
      const key = keyOf(one);
      if (!tallies.has(key)) tallies.set(key, emptyTally(one));
      this.#add(tallies.get(key), one, isHeld, share, stretch);
    }
    for (const key of doubted) if (tallies.has(key)) tallies.get(key).approximate = true;
    for (const [key, tally] of tallies) {
      tally.count = Math.round(tally.count);
      tally.untimed = Math.round(tally.untimed);
      tally.total_ns = Math.round(tally.total_ns);
      if (!tally.count && !tally.unfinished) tallies.delete(key);
    }
    return tallies;
  }

  /**
   * @param {Tally} tally
   * @param {Case} one
   * @param {boolean} isHeld
   * @param {number} share
   * @param {Stretch | null} stretch
   */
  #add(tally, one, isHeld, share, stretch) {
    const count = Number(isHeld) + share * (one.others?.count ?? 0);
    const isClipped = this.rule === "overlap";
    const ns = isClipped ? lengthOf(one) : one.ns;
    tally.threads.add(one.thread);
    if (one.subject.unfinished) {
      tally.unfinished += Math.round(count);
      if (!(tally.worstUnfinished?.ns >= ns)) tally.worstUnfinished = one;
      return;
    }
    if (one.subject.untimed) {
      const part = count / (1 + (one.others?.count ?? 0));
      tally.untimed += one.extras[0] * part;
      tally.count += one.extras[0] * part;
      tally.total_ns += (isHeld ? one.ns : 0) + share * (one.others?.ns ?? 0);
      tally.approximate ||= part < 1;
      return;
    }
    tally.count += count;
    one.extras.forEach((extra, i) => {
      tally.extras[i] += (extra * count) / (1 + (one.others?.count ?? 0));
    });
    if (one.others) {
      tally.total_ns += share * one.others.ns;
      // Without its longest case, or with only some of the others, a record leaves a guess.
      tally.approximate ||= share > 0 && share < 1;
      tally.approximate ||= share > 0 && !isHeld && tally.max_ns < ns;
      tally.approximate ||= isHeld !== share > 0 && one.extras.some(Boolean);
      if (share)
        tally.max_ns = Math.max(tally.max_ns, Math.round(one.others.ns / one.others.count));
    }
    if (!isHeld) return;
    tally.total_ns += isClipped && stretch ? overlap(one, stretch) : one.ns;
    tally.lengths.push(ns);
    if (ns > tally.max_ns || (ns === tally.max_ns && !(tally.worst?.start <= one.start)))
      tally.worst = one;
    tally.max_ns = Math.max(tally.max_ns, ns);
  }
}

/**
 * @param {Case} first
 * @returns {Tally}
 */
function emptyTally(first) {
  return {
    first,
    count: 0,
    total_ns: 0,
    max_ns: 0,
    extras: [0, 0],
    lengths: [],
    threads: new Set(),
    worst: null,
    untimed: 0,
    unfinished: 0,
    worstUnfinished: null,
    approximate: false,
  };
}

/**
 * @param {Stretch} stretch
 * @param {Case["zone"]} zone
 */
function timeInZone(stretch, zone) {
  const near = zone === "any" ? 0 : sum(FOCUSES.map((focus) => overlap(focus, stretch)));
  return zone === "near" ? near : lengthOf(stretch) - near;
}

/**
 * How much of a record's other cases lies in a stretch.
 * @param {Case} one
 * @param {Stretch | null} stretch
 */
function shareOfOthers({ others, zone }, stretch) {
  if (!others) return 0;
  if (!stretch || (others.start >= stretch.start && others.end <= stretch.end)) return 1;
  const common = {
    start: Math.max(others.start, stretch.start),
    end: Math.min(others.end, stretch.end),
  };
  if (lengthOf(common) <= 0) return 0;
  // A lone case is known exactly, and may reach out of its zone.
  const own = others.count < 2 ? "any" : zone;
  const spread = timeInZone(common, own) / (timeInZone(others, own) || 1);
  if (!spread || others.count < 2) return spread;
  // One lies at each end, and the rest anywhere between. A guess is never all or nothing.
  const ends = Number(others.start >= stretch.start) + Number(others.end <= stretch.end);
  return clamp((ends + spread * (others.count - 2)) / others.count, 1e-6, 1 - 1e-6);
}

/**
 * As report/replay/histogram.c has it: past 128 values, the middle of a bucket. Null unless every
 * case is known.
 * @param {Tally} tally
 * @param {number} perMille
 */
function percentile({ lengths, count: all, untimed }, perMille) {
  const count = all - untimed;
  if (!count || lengths.length !== count) return null;
  lengths.sort((a, b) => a - b);
  const rank = Math.ceil((count * perMille) / 1000);
  const value = lengths[rank - 1];
  if (count <= 128 || rank === count) return value;
  const width = 2 ** Math.max(Math.floor(Math.log2(value)) - 5, 0);
  return clamp(value - (value % width) + Math.floor(width / 2), lengths[0], lengths.at(-1));
}
