// Brings what was clicked on screen, and steps from one thing to the next.
"use strict";

function scrollToTimeline() {
  const box = byId("timeline").getBoundingClientRect();
  const covered = Math.max(byId("top").getBoundingClientRect().bottom, 0);
  if (box.top >= covered && box.bottom <= innerHeight) return;
  if (NARROW.matches) return byId("timeline-section").scrollIntoView();
  // Why is above the timeline, and most windows have room for both.
  scrollTo(0, 0);
  byId("timeline").scrollIntoView({ block: "nearest" });
}

/**
 * Zooms, unless it is well in view already.
 * @param {Picked} pick
 */
function bringIntoView(pick) {
  const shown = overlap(pick, WHOLE);
  const isClear = overlap(pick, view) >= shown && shown > lengthOf(view) / 10;
  if (pick.isWholeRow ? !overlap(pick, view) : !isClear) showWithMargin(pick);
  revealRow(pick);
  scrollToTimeline();
}

/**
 * A search may hide the rows that are wanted.
 * @param {Owner[]} owners
 */
function searchThatShows(owners) {
  const shown = selectedThreads().threads;
  const hides = view.search && owners.some((owner) => owner && !isCpu(owner) && !shown.has(owner));
  return hides ? "" : view.search;
}

/**
 * For a link: shows it, explains it, and puts its threads first.
 * @param {Picked | null} pick
 */
function show(pick) {
  if (!pick) return;
  if (pick.isWholeRow) {
    change({ pick, search: searchThatShows([pick.owner]) });
  } else {
    layout.folded.delete("pinned");
    change({ pick, asked: pick, pinned: pick });
    showWithMargin(pick);
    layOutRows();
    byId("timeline").scrollTop = 0;
  }
  bringIntoView(pick);
}

/**
 * For a part of what is being explained, whose tree stays.
 * @param {Picked | null} pick
 */
function showPart(pick) {
  if (!pick) return;
  const isListed = rowOf(pick) || involvedIn(view.pinned).includes(pick.owner);
  const pinned = isListed ? view.pinned : view.asked;
  const isPinned = involvedIn(pinned).includes(pick.owner);
  change({ pick, pinned, search: isPinned ? view.search : searchThatShows([pick.owner]) });
  bringIntoView(pick);
}

/**
 * For what is clicked in the timeline, where nothing should move.
 * @param {Picked | null} pick
 */
function ask(pick) {
  change({ pick, asked: pick && !pick.isWholeRow ? pick : view.asked });
}

/** @param {number} step */
function stepFinding(step) {
  show(pickOfFinding(findings[(view.pinned?.finding?.number ?? 0) - 1 + step]));
}

/** @param {number} step */
function stepOccurrence(step) {
  const { finding, occurrence } = view.pinned ?? {};
  const count = finding?.occurrences.length;
  if (count) show(pickOfFinding(finding, (occurrence + step + count) % count));
}

/**
 * Whether two picks are of one stretch of one row.
 * @param {Picked | null} a
 * @param {Picked | null} b
 */
function isSamePlace(a, b) {
  const placeOf = (/** @type {Picked} */ pick) => pickOfSpan(pick.span)?.id ?? pick.id;
  return Boolean(a && b) && placeOf(a) === placeOf(b);
}

/**
 * The next thread down the longest path of a tree, after the picked one.
 * @param {Picked} asked
 * @param {Picked} pick
 */
function nextInTree(asked, pick) {
  const why = explanationOf(asked);
  const own = why?.allSteps().find((step) => isSamePlace(pickOfStep(step), pick));
  let step = own ?? (pick === asked ? why?.steps()[0] : null);
  while (step && (step.tid === null || step.tid === pick.owner?.tid)) step = step.children[0];
  return step ? pickOfStep(step) : null;
}

/**
 * What the waker did for most of a sleep; or the interrupt that ended it.
 * @param {Span} sleep
 */
function pickOfWaker(sleep) {
  const waker = wakerOf(sleep);
  if (!waker) return null;
  if (!isCpu(waker))
    return pickOfSpan(best(waker.track.within(sleep), (span) => overlap(span, sleep)));
  const interrupt = waker.irqs.spanNear(sleep.end) ?? waker.softirqs.spanNear(sleep.end);
  return pickOfSpan(interrupt);
}

/** One step towards the cause: to what the picked wait was waiting for. */
function goBehind() {
  const { pick, asked } = view;
  if (!pick) return;
  const inTree = asked && nextInTree(asked, pick);
  if (inTree) return showPart(inTree);
  const inOwnTree = nextInTree(pick, pick);
  if (inOwnTree) change({ asked: pick });
  showPart(inOwnTree ?? (pick.span?.wake ? pickOfWaker(pick.span) : null));
}
