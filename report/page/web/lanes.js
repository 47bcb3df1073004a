// The rows that belong to no thread or CPU: gaps, and requests.
"use strict";

/**
 * @typedef {object} Lane
 * @property {string} label
 * @property {boolean} isShown
 * @property {() => Stretch[]} items In order of their starts.
 * @property {(item: any) => Picked} pickOf
 * @property {(context: Pen, top: number) => void} paint
 */

const LEAST_MARK_PIXELS = 3;

/**
 * However short a stretch is, it shows.
 * @param {Pen} context
 * @param {Stretch[]} stretches
 * @param {number} top
 * @param {number} height
 */
function paintMarks(context, stretches, top, height, leastPixels = LEAST_MARK_PIXELS) {
  let [left, right] = [0, 0];
  for (const stretch of stretches) {
    if (!touches(stretch, view)) continue;
    const from = clamp(Math.floor(xOf(stretch.start)), layout.left, layout.right - leastPixels);
    const to = clamp(Math.round(xOf(stretch.end)), from + leastPixels, layout.right);
    // Neighbours that overlap are one rectangle: drawing is what costs.
    if (from < left || from >= right) {
      context.fillRect(left, top, right - left, height);
      [left, right] = [from, to];
    }
    right = Math.max(right, to);
  }
  context.fillRect(left, top, right - left, height);
}

/** @type {Lane} */
const gapLane = {
  label: estimates.length && !NARROW.matches ? "Gaps, estimates" : "Gaps",
  isShown: gaps.length > 0,
  items: () => gaps,
  pickOf: pickOfGap,
  paint(context, top) {
    context.fillStyle = colour("estimate");
    paintMarks(context, estimates, top + 7, THREAD_HEIGHT - 14);
    context.fillStyle = colour("warning");
    paintMarks(context, losses, top + 5, THREAD_HEIGHT - 10);
  },
};

const requestsInOrder = once(() => {
  const listed = new Set(slowestRequests.map((one) => encodeStretch(one)));
  const rest = series.requests.cases().filter((one) => !listed.has(encodeStretch(one)));
  return [...slowestRequests, ...rest].sort((a, b) => a.start - b.start);
});
const summarisedRequests = once(() =>
  series.requests
    .cases()
    .map((one) => one.others)
    .filter(Boolean),
);

/** @type {Lane} */
const requestLane = {
  label: "Requests",
  isShown: wasRecorded("request"),
  items: requestsInOrder,
  pickOf: (item) => (item.legs ? pickOfRequest(item) : pickOfCase(item)),
  paint(context, top) {
    context.fillStyle = colour("request");
    paintMarks(context, summarisedRequests(), top + THREAD_HEIGHT - 5, 3, 1);
    paintMarks(context, requestsInOrder(), top + 9, THREAD_HEIGHT - 11, 1);
    context.fillStyle = colour("accent");
    paintMarks(context, slowestRequests, top + 3, 5, 1);
  },
};

const LANES = [gapLane, requestLane];

/**
 * The nearest thing within reach: of several, a loss before an estimate, and the longest request.
 * @param {Lane} lane
 * @param {number} time
 * @param {number} reach
 */
function pickInLane(lane, time, reach) {
  const distance = (/** @type {Stretch} */ item) => Math.max(item.start - time, time - item.end, 0);
  const near = lane.items().filter((item) => distance(item) <= reach);
  const lost = reach < Infinity ? losses.filter((gap) => near.includes(gap)) : [];
  const item = best(lost.length ? lost : near, (one) =>
    distance(one) ? -distance(one) : lengthOf(one),
  );
  return item && lane.pickOf(item);
}

/** The stretches in which each thread had one of the slowest requests. */
const legsByThread = groupBy(
  slowestRequests.flatMap(({ legs }) => legs.map(([tid, start, end]) => ({ tid, start, end }))),
  (leg) => /** @type {Owner} */ (findThread(leg.tid, leg.start)),
);
