// What a thread was running. No event says, but samples and preemptions give glimpses.
"use strict";

// A sample is taken inside a timer interrupt, just after the stretch that it shows.
const SAMPLE_LAG_NS = 1e4;

/** @typedef {{ place: number, name: string, evidence: string }} Glimpse */

/** @type {Map<string, Glimpse | null>} */
const glimpses = new Map();

/** @param {number} place */
function functionAt(place) {
  const { user, kernel } = stacksAt(place);
  // What stands in for a missing stack is in brackets.
  return places[place].function ?? [user[0], kernel[0]].find((name) => name && name[0] !== "[");
}

/**
 * @param {Thread} thread
 * @param {Stretch} run
 * @returns {Glimpse | null}
 */
function sampledIn(thread, run) {
  const stretch = { start: run.start, end: run.end + SAMPLE_LAG_NS };
  const countOf = (/** @type {Case} */ one) =>
    (touches(one, stretch) ? one.ns : 0) + shareOfOthers(one, stretch) * (one.others?.ns ?? 0);
  const cases = (series.samples.byThread().get(thread) ?? []).filter(
    (one) => one.subject.place !== null && functionAt(one.subject.place) && countOf(one),
  );
  const groups = groupBy(cases, (one) => functionAt(one.subject.place));
  const most = best(groups.values(), (group) => sum(group.map(countOf)));
  if (!most) return null;
  const { place } = best(most, countOf).subject;
  const [own, all] = [most, cases].map((list) => Math.ceil(sum(list.map(countOf))));
  const about = cases.some((one) => one.others) ? "≈ " : "";
  return { place, name: functionAt(place), evidence: `${about}${own} of ${plural(all, "sample")}` };
}

/**
 * @param {Thread} thread
 * @param {Stretch} run
 * @returns {Glimpse | null}
 */
function preemptedIn(thread, run) {
  const next = thread.track.spanNear(run.end);
  const name = next?.start === run.end && next.notes & NOTE.preempted && functionAt(next.place);
  return name ? { place: next.place, name, evidence: "where it was preempted" } : null;
}

/**
 * For a thread's run, or a CPU's.
 * @param {Span} span
 */
function glimpseOf(span) {
  const { owner } = span.track;
  const thread = isCpu(owner) ? threadAt(span.who) : owner;
  if (!thread || !["running", "busy"].includes(span.kind)) return null;
  const key = `${span.track.id} ${span.index}`;
  if (!glimpses.has(key)) glimpses.set(key, sampledIn(thread, span) ?? preemptedIn(thread, span));
  return glimpses.get(key);
}
