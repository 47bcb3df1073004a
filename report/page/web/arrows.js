// Draws wakeups, each from the waker's row to the end of the sleep.
"use strict";

// More than this are a blur, so then only the picked thread's are drawn.
const MOST_ARROWS = 90;
// A row with more spans than this in view has too many wakeups to look through.
const MOST_SEARCHED_SPANS = 600;

/**
 * A thread; for an interrupt or a timer, the CPU that took it.
 * @param {Span} sleep
 * @returns {Owner | null}
 */
function wakerOf({ wake }) {
  return (wake.context === "task" ? threadAt(wake.who) : cpusById.get(wake.cpu)) ?? null;
}

/** @param {Track} track */
function wakeupsInView(track) {
  const [first, end] = [track.indexAt(view.start), track.indexAt(view.end)];
  const sleeps = [];
  for (let i = first; i < end && end - first <= MOST_SEARCHED_SPANS; i++)
    if (track.columns.notes[i] & NOTE.woken) sleeps.push(track.span(i));
  return sleeps;
}

/**
 * @param {Pen} context
 * @param {number} x
 * @param {number} fromY
 * @param {number} toY
 */
function paintArrow(context, x, fromY, toY) {
  const back = Math.sign(fromY - toY) * 7;
  context.fillRect(x - 0.5, fromY, 1, toY + back - fromY);
  context.beginPath();
  context.arc(x, fromY, 2, 0, 2 * Math.PI);
  context.moveTo(x, toY);
  context.lineTo(x - 3.5, toY + back);
  context.lineTo(x + 3.5, toY + back);
  context.fill();
}

/**
 * All between the threads on screen if they are few, and always the picked one.
 * @param {TimelineRow[]} rows
 */
function chooseWakeups(rows) {
  const shown = new Set(rows.map((row) => row.owner).filter((owner) => owner && !isCpu(owner)));
  const all = [...shown].flatMap((thread) => wakeupsInView(thread.track));
  const [picked, own] = [pickedThread(), view.pick?.span];
  /** @type {Record<string, (sleep: Span) => boolean>} */
  const is = {
    onScreen: (sleep) => shown.has(wakerOf(sleep)),
    ofPicked: (sleep) => picked && (sleep.track.owner === picked || wakerOf(sleep) === picked),
    ofPinned: (sleep) =>
      layout.involved.includes(sleep.track.owner) &&
      layout.involved.includes(wakerOf(sleep)) &&
      touches({ start: sleep.end, end: sleep.end }, view.pinned),
  };
  const choices = [[is.ofPicked, is.onScreen], [is.ofPicked, is.ofPinned], [is.ofPinned], []];
  const chosen = choices
    .map((tests) => all.filter((sleep) => tests.some((passes) => passes(sleep))))
    .find((sleeps) => sleeps.length <= MOST_ARROWS);
  return own?.wake && own.end >= view.start && own.end <= view.end ? [...chosen, own] : chosen;
}

/**
 * @param {Pen} context
 * @param {TimelineRow[]} rows
 * @param {number} scroll
 */
function paintArrows(context, rows, scroll) {
  const middle = (/** @type {TimelineRow} */ row) => row.top - scroll + THREAD_HEIGHT / 2;
  context.fillStyle = colour("text");
  for (const sleep of chooseWakeups(rows)) {
    const [from, to] = [wakerOf(sleep), sleep.track.owner].map((owner) => layout.rowOf.get(owner));
    if (!from || !to || from === to) continue;
    const edge = Math.sign(from.top - to.top) * 2;
    context.globalAlpha = sleep === view.pick?.span ? 1 : 0.7;
    paintArrow(context, Math.round(xOf(sleep.end)) + 0.5, middle(from), middle(to) + edge);
  }
  context.globalAlpha = 1;
}
