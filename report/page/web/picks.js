// Whatever can be clicked. Each has an id from which it can be made again, for the address.
"use strict";

/**
 * @typedef {object} Picked
 * @property {string} id
 * @property {Owner | null} owner
 * @property {number} start
 * @property {number} end
 * @property {Track} [track] Where it is outlined.
 * @property {Lane} [lane] The same, if that is in no track.
 * @property {boolean} [isWholeRow]
 * @property {Span} [span] If it is one, or very nearly.
 * @property {Case} [one]
 * @property {Gap} [gap]
 * @property {SlowRequest} [request]
 * @property {Finding} [finding]
 * @property {number} [occurrence] Its index in the finding's.
 */

/**
 * @param {Owner} owner
 * @returns {Picked}
 */
function pickOfOwner(owner) {
  const { start, end } = isCpu(owner) ? WHOLE : owner;
  return { id: owner.track.id, owner, start, end, isWholeRow: true };
}

/**
 * @param {Span | null} span
 * @returns {Picked | null}
 */
function pickOfSpan(span) {
  if (!span) return null;
  const { track, start, end } = span;
  return { id: `${track.id}_${start}_${end}`, owner: track.owner, track, start, end, span };
}

/**
 * The span that a stretch of a track is, or very nearly.
 * @param {Track} track
 * @param {Stretch} stretch
 */
function spanThatIs(track, stretch) {
  const index = track.indexAt(
    (Math.max(stretch.start, WHOLE.start) + Math.min(stretch.end, WHOLE.end)) / 2,
  );
  const isEqual = (/** @type {Span} */ span) =>
    span?.start === stretch.start && span.end === stretch.end;
  const span = track.span(index);
  const equal = [span, track.span(index - 1)].find(isEqual);
  const shown = overlap(stretch, WHOLE);
  return (
    equal ?? (span && !span.shares && shown && overlap(span, stretch) >= 0.9 * shown ? span : null)
  );
}

/**
 * @param {Track} track
 * @param {Stretch} stretch
 * @returns {Picked}
 */
function pickOfStretch(track, { start, end }) {
  const own = { id: `${track.id}_${start}_${end}`, owner: track.owner, track, start, end };
  return pickOfSpan(spanThatIs(track, own)) ?? own;
}

/**
 * @param {Case | null} one
 * @returns {Picked | null}
 */
function pickOfCase(one) {
  if (!one) return null;
  const { start, end, subject, thread } = one;
  const pick = { id: `${one.series.name}_${one.index}`, start, end, one };
  if (one.series === series.requests) {
    const listed = slowestRequests.find(
      (request) => request.start === start && request.end === end,
    );
    return listed ? pickOfRequest(listed) : { ...pick, owner: thread, lane: requestLane };
  }
  const cpu = cpusById.get(one.cpu);
  const isInterrupt = one.series === series.work && subject.class !== "workqueue";
  const track = isInterrupt
    ? cpu?.[subject.class === "irq" ? "irqs" : "softirqs"]
    : (thread ?? cpu)?.track;
  const isWait = [series.waits, series.delays, series.locks].includes(one.series);
  const span = isWait && thread ? spanThatIs(track, one) : null;
  return { ...pick, owner: track?.owner ?? null, track, span };
}

/**
 * @param {SlowRequest} request
 * @returns {Picked}
 */
function pickOfRequest(request) {
  const { start, end, number } = request;
  const owner = findThread(request.end_tid, end);
  return { id: `request_${number}`, owner, start, end, request, lane: requestLane };
}

/**
 * @param {Gap} gap
 * @returns {Picked}
 */
function pickOfGap(gap) {
  return {
    id: `gap_${gap.index}`,
    owner: null,
    start: gap.start,
    end: gap.end,
    gap,
    lane: gapLane,
  };
}

/**
 * @param {Finding | undefined} finding
 * @returns {Picked | null}
 */
function pickOfFinding(finding, occurrence = 0) {
  const stall = finding?.occurrences[occurrence];
  if (!stall) return null;
  const { start, end } = stall;
  const own = { id: `finding_${finding.number}_${occurrence}`, start, end, finding, occurrence };
  const request = finding.request && slowestRequests.find((one) => one.start === start);
  if (request) return { ...pickOfRequest(request), ...own };
  const cpu = cpusById.get(stall.cpu);
  const interrupts = [cpu?.irqs, cpu?.softirqs].find((track) => track && spanThatIs(track, stall));
  const track = findThread(stall.tid, end)?.track ?? interrupts ?? cpu?.track;
  return { ...own, owner: track?.owner ?? null, track, span: track && spanThatIs(track, stall) };
}

/** @param {Step} step */
function pickOfStep({ tid, example }) {
  const thread = findThread(tid, example.end);
  return thread && pickOfStretch(thread.track, example);
}

/** @param {string} id */
function trackOfId(id) {
  const number = Number(id.slice(1));
  const cpu = cpusById.get(number);
  return { t: threadAt(number)?.track, c: cpu?.track, i: cpu?.irqs, s: cpu?.softirqs }[id[0]];
}

/**
 * Null if the page has no such thing.
 * @param {string} id
 * @returns {Picked | null}
 */
function pickOfId(id) {
  const [kind, ...words] = id.split("_");
  const [first, second] = words.map(Number);
  const cases = Object.values(series)
    .find(({ name }) => name === kind)
    ?.cases();
  if (cases) return pickOfCase(cases[first]);
  if (kind === "finding") return pickOfFinding(findings[first - 1], second);
  if (kind === "gap") return gaps[first] ? pickOfGap(gaps[first]) : null;
  const request = kind === "request" && slowestRequests.find(({ number }) => number === first);
  if (request) return pickOfRequest(request);
  const track = /^[tcis]\d+$/.test(kind) && trackOfId(kind);
  if (!track) return null;
  const isStretch = Number.isFinite(first) && Number.isFinite(second) && first <= second;
  return isStretch ? pickOfStretch(track, { start: first, end: second }) : pickOfOwner(track.owner);
}
