// The strip above the timeline: CPU use over the whole trace, and where the view is in it.
"use strict";

const BADGE_RADIUS = 7.5;

let cpuLoad = new Float32Array(0);

/** @param {number} time */
function overviewX(time) {
  const share = (time - WHOLE.start) / lengthOf(WHOLE);
  return layout.left + clamp(share, 0, 1) * (layout.right - layout.left);
}

/** @param {number} x */
function overviewTime(x) {
  const share = (x - layout.left) / (layout.right - layout.left);
  return WHOLE.start + clamp(share, 0, 1) * lengthOf(WHOLE);
}

function measureLoad() {
  const size = (layout.right + 1) * CPU_USES.length;
  if (cpuLoad.length === size) return;
  cpuLoad = new Float32Array(size);
  const unused = new Uint8Array(layout.right + 1);
  for (const cpu of cpus) addToColumns(cpuLoad, unused, cpu.track, WHOLE);
  cpuLoad = cpuLoad.map((load) => load / Math.max(cpus.length, 1));
}

/** @param {Finding} finding */
function badgeX({ occurrences: [{ start, end }] }) {
  return clamp(overviewX((start + end) / 2), layout.left + 8, layout.right - 8);
}

/** The last is on top. */
function badgesInOrder() {
  return [...findings].reverse().concat(view.pinned?.finding ?? []);
}

/** @param {Pen} context */
function paintBadges(context) {
  context.textAlign = "center";
  for (const finding of badgesInOrder()) {
    context.fillStyle = colour(finding === view.pinned?.finding ? "accent" : "muted");
    context.beginPath();
    context.arc(badgeX(finding), 11, BADGE_RADIUS, 0, 2 * Math.PI);
    context.fill();
    context.fillStyle = colour("panel");
    context.fillText(String(finding.number), badgeX(finding), 11.5);
  }
}

/**
 * @param {Pen} context
 * @param {Stretch[]} stretches
 * @param {number} top
 */
function paintOverviewMarks(context, stretches, top) {
  for (const { start, end } of stretches)
    context.fillRect(overviewX(start), top, Math.max(overviewX(end) - overviewX(start), 2), 3);
}

function paintOverview() {
  const { context, height } = beginDrawing(byId("overview"));
  const [left, right] = [overviewX(view.start), overviewX(view.end)];
  const everyColumn = new Uint8Array(layout.right + 1).fill(1);

  measureLoad();
  context.fillStyle = colour("muted");
  drawText(
    context,
    NARROW.matches ? "CPU use" : "CPU use, whole trace",
    12,
    height / 2,
    layout.left - 16,
  );
  context.fillStyle = colour("band");
  context.fillRect(layout.left, 3, layout.right - layout.left, height - 5);
  context.globalAlpha = 0.55;
  paintColumns(context, cpuLoad, everyColumn, CPU_USES, 3, height - 5);
  context.globalAlpha = 0.15;
  context.fillStyle = context.strokeStyle = colour("accent");
  if (lengthOf(view) < lengthOf(WHOLE)) {
    context.fillRect(left, 2, right - left, height - 3);
    context.globalAlpha = 1;
    context.strokeRect(Math.floor(left) + 0.5, 2.5, Math.ceil(right - left), height - 4);
  }
  context.globalAlpha = 1;
  paintOverviewMarks(context, view.pinned?.finding?.occurrences ?? [], 21);
  context.fillStyle = colour("estimate");
  paintOverviewMarks(context, estimates, height - 4);
  context.fillStyle = colour("warning");
  paintOverviewMarks(context, losses, height - 4);
  paintBadges(context);
}

/**
 * Dragging the view's box moves it, and dragging elsewhere marks a new one.
 * @param {PointerEvent} event
 * @param {Press} press
 */
function dragOverview(event, press) {
  const [first, last] = [overviewTime(press.x), overviewTime(event.offsetX)];
  const isInBox = lengthOf(press) < lengthOf(WHOLE) && first >= press.start && first <= press.end;
  if (isInBox && !press.shift)
    showStretch({ start: press.start + last - first, end: press.end + last - first });
  else showStretch(stretchBetween(first, last));
}

/**
 * @param {PointerEvent} event
 * @param {Press} press
 * @param {boolean} moved
 */
function releaseOverview(event, press, moved) {
  if (moved && press.shift) selectStretch(view);
  if (moved || press.x < layout.left) return;
  const finding = badgesInOrder().findLast(
    (one) => Math.abs(badgeX(one) - press.x) <= BADGE_RADIUS,
  );
  if (finding && event.offsetY < 20) show(pickOfFinding(finding));
  else pan(overviewTime(press.x) - (view.start + view.end) / 2);
}

function startOverview() {
  onDrag(byId("overview"), dragOverview, releaseOverview);
  watch(["start", "end", "pinned", "look"], eachFrame(paintOverview));
}
