// Where the trace is unknown or estimated, and why.
"use strict";

/**
 * One gap, or several near each other.
 * @typedef {object} Gap
 * @property {number} index
 * @property {number} start
 * @property {number} end
 * @property {number | null} cpu
 * @property {"loss" | "anomaly" | "estimate"} kind
 * @property {string} reason For an estimate, a sentence.
 * @property {number} sampled What an estimate is of.
 * @property {string[]} classes The events that are missing.
 * @property {number} gaps
 * @property {number} events
 */

// These mirror format/event.h.
const SAMPLED = { softirqs: 1, preemptions: 2, shortWaits: 4, shortRuns: 8 };

/** @type {Gap[]} */
const gaps = unpack(data.gaps)
  .sort((a, b) => a.start - b.start)
  .map((row, index) => ({ ...row, index, classes: classesIn(row.classes) }));
const estimates = gaps.filter((gap) => gap.kind === "estimate");
const losses = gaps.filter((gap) => gap.kind !== "estimate");
const [estimatesByCpu, lossesByCpu] = [estimates, losses].map((list) =>
  groupBy(list, (gap) => gap.cpu),
);

/** @param {Gap} gap */
function describeGap({ kind, cpu, events, classes, gaps, reason }) {
  const where = cpu === null ? "any CPU" : `CPU ${cpu}`;
  if (kind === "estimate") return `On ${where} the recorder kept to its budget. ${reason}`;
  const what = `${events ? plural(events, "event") : "Events"} (${classes.join(", ") || "names"})`;
  return `${what} missing on ${where}${gaps > 1 ? `, in ${plural(gaps, "gap")}` : ""}: ${reason}.`;
}

/**
 * The losses that hit any of those classes in a stretch.
 * @param {Stretch} stretch
 * @param {string[]} classes
 */
function lossesIn(stretch, classes) {
  return losses.filter(
    (gap) => touches(gap, stretch) && gap.classes.some((c) => classes.includes(c)),
  );
}

/**
 * The estimates of any of those things in a stretch.
 * @param {Stretch} stretch
 * @param {number} sampled
 */
function estimatesIn(stretch, sampled) {
  return estimates.filter((gap) => gap.sampled & sampled && overlap(gap, stretch));
}

/**
 * For a table or a graph: what is missing from it, and what is estimated.
 * @param {Scope} scope
 * @param {string[]} classes
 * @param {number} sampled
 */
function describeShortfalls({ stretch }, classes, sampled = 0) {
  const reasons = new Set(lossesIn(stretch ?? WHOLE, classes).map((gap) => gap.reason));
  const estimate = best(estimatesIn(stretch ?? WHOLE, sampled), (gap) => gap.sampled);
  const missing = reasons.size > 0 && ` Some events are missing: ${[...reasons].join("; ")}.`;
  return (
    (missing || estimate) && el("span.warning", {}, missing, estimate && ` ${estimate.reason}`)
  );
}

/**
 * Why a span's unknown time is that.
 * @param {Span} span
 */
function reasonsForUnknown(span) {
  const { owner } = span.track;
  if (isCpu(owner) && owner.unrecorded) return "this CPU was not recorded";
  const near = lossesIn(span, ["sched"]);
  const own = near.filter((gap) => isCpu(owner) && [null, owner.cpu].includes(gap.cpu));
  const noted = near.filter((gap) => span.notes & (gap.kind === "loss" ? NOTE.lost : NOTE.anomaly));
  const reasons = new Set((own.length ? own : noted).map((gap) => gap.reason));
  if (reasons.size) return [...reasons].join("; ");
  if (span.notes & NOTE.lost) return "events were lost";
  return span.notes & NOTE.anomaly
    ? "events contradict each other"
    : "no event shows what it was doing";
}
