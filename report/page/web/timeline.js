// The timeline's mouse and keys.
"use strict";

/** @type {Stretch | null} */
let dragged = null;
/** @type {number | null} */
let pointerTime = null;

const repaintTimeline = eachFrame(() => paintTimeline(dragged));

/**
 * @param {Owner} owner
 * @param {number} time
 * @param {number} down Pixels from the row's top.
 */
function spanUnderPointer(owner, time, down) {
  const reach = LEAST_MARK_PIXELS * nsPerPixel();
  const onInterrupts = isCpu(owner) && down >= THREAD_HEIGHT - 1;
  const tracks = onInterrupts ? [owner.irqs, owner.softirqs] : [owner.track];
  const within = (/** @type {number} */ ns) =>
    tracks.map((one) => one.spanNear(time, ns)).find(Boolean);
  // A doubt's mark can be wider than the doubt.
  const near = { start: time - reach, end: time + reach / 2 };
  const doubt =
    down >= THREAD_HEIGHT - 6 && doubtsOf(tracks[0]).find((span) => touches(span, near));
  return doubt || (within(0) ?? within(reach) ?? null);
}

/**
 * @param {MouseEvent} event
 * @returns {{ row?: TimelineRow, pick?: Picked | null }}
 */
function hitAt({ offsetX: x, offsetY }) {
  const y = offsetY + byId("timeline").scrollTop;
  const [row] = rowsBetween(y, y);
  if (!row || row.title) return { row };
  if (x < layout.left) return { row, pick: row.owner && pickOfOwner(row.owner) };
  if (row.lane) return { row, pick: pickInLane(row.lane, timeAt(x), 4 * nsPerPixel()) };
  return { row, pick: pickOfSpan(spanUnderPointer(row.owner, timeAt(x), y - row.top)) };
}

/** @param {PointerEvent} event */
function hover(event) {
  if (event.buttons) return;
  const { row, pick } = hitAt(event);
  pointerTime = event.offsetX >= layout.left ? timeAt(event.offsetX) : null;
  byId("tracks").style.cursor = pick || row?.title ? "pointer" : "";
  if (pick) showTooltip(event, describePick(pick), describeStacks(pick, TOOLTIP_FRAMES));
  else hideTooltip();
}

/**
 * @param {PointerEvent} event
 * @param {Press} press
 */
function dragTimeline(event, press) {
  if (press.shift) {
    dragged = stretchBetween(timeAt(press.x), timeAt(event.offsetX));
    showTooltip(event, el("b", {}, showTime(lengthOf(dragged))));
    repaintTimeline();
  } else {
    const ns = (press.x - event.offsetX) * nsPerPixel();
    hideTooltip();
    showStretch({ start: press.start + ns, end: press.end + ns });
  }
}

/**
 * A thread's name selects it, or with a modifier adds it.
 * @param {PointerEvent} event
 */
function clickTimeline(event) {
  const { row, pick = null } = hitAt(event);
  if (row?.title) {
    if (!layout.folded.delete(row.group)) layout.folded.add(row.group);
    return layOutRows();
  }
  ask(pick);
  if (!pick?.isWholeRow || isCpu(pick.owner) || view.search) return;
  const isOnlyOne = view.chosen === String(pick.owner.index);
  if (isOnlyOne || event.ctrlKey || event.metaKey || event.shiftKey) toggleThread(pick.owner);
  else selectThreads([pick.owner]);
}

/**
 * @param {PointerEvent} event
 * @param {Press} _
 * @param {boolean} moved
 */
function releaseTimeline(event, _, moved) {
  if (dragged) selectStretch(dragged);
  else if (!moved) clickTimeline(event);
  dragged = null;
  hideTooltip();
  repaintTimeline();
}

/**
 * A plain wheel scrolls the rows. A pinch arrives as a wheel with Ctrl.
 * @param {WheelEvent} event
 */
function turnWheel(event) {
  const pixels = event.deltaMode ? 20 : 1;
  const sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
  if (event.ctrlKey || event.metaKey) {
    zoom(Math.exp(clamp(event.deltaY * pixels, -50, 50) / 120), timeAt(event.offsetX));
  } else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
    pan(sideways * pixels * nsPerPixel());
  } else {
    return;
  }
  hideTooltip();
  event.preventDefault();
}

/** The middle of what is in view of the pick, or else of the view. */
function pickedTime() {
  const { start, end } = view.pick && touches(view.pick, view) ? view.pick : view;
  return (Math.max(start, view.start) + Math.min(end, view.end)) / 2;
}

/** @param {number} factor */
function zoomByKey(factor) {
  const isPointing = pointerTime !== null && pointerTime >= view.start && pointerTime <= view.end;
  zoom(factor, isPointing ? pointerTime : pickedTime());
}

function zoomToPick() {
  if (view.pick) showWithMargin(view.pick);
}

/** @param {Picked | null} pick */
function stepTo(pick) {
  if (!pick) return;
  ask(pick);
  revealRow(pick);
  if (pick.start >= view.end) pan(pick.start - view.end + lengthOf(view) / 4);
  else if (pick.end <= view.start) pan(pick.end - view.start - lengthOf(view) / 4);
}

/** @param {number} step */
function stepRow(step) {
  const rows = [...layout.rowOf.values()];
  const { owner, lane } =
    rows[clamp(rows.indexOf(rowOf(view.pick)) + step, 0, rows.length - 1)] ?? {};
  if (lane) stepTo(pickInLane(lane, pickedTime(), Infinity));
  else if (owner) stepTo(pickOfSpan(owner.track.spanNear(pickedTime())) ?? pickOfOwner(owner));
}

/** @param {number} step */
function stepAlongRow(step) {
  const { pick } = view;
  if (!pick?.owner && !pick?.lane) return stepRow(1);
  if (pick.span) return stepTo(pickOfSpan(pick.span.track.span(pick.span.index + step)));
  if (!pick.lane)
    return stepTo(pickOfSpan((pick.track ?? pick.owner.track).spanNear(pickedTime(), Infinity)));
  const items = pick.lane.items();
  const at =
    pick.gap?.index ?? items.findIndex((one) => one.start === pick.start && one.end === pick.end);
  if (items[at + step]) stepTo(pick.lane.pickOf(items[at + step]));
}

/** @param {KeyboardEvent} event */
function pressInTimeline(event) {
  const action = {
    ArrowUp: () => stepRow(-1),
    ArrowDown: () => stepRow(1),
    ArrowLeft: () => stepAlongRow(-1),
    ArrowRight: () => stepAlongRow(1),
    Enter: zoomToPick,
  }[event.key];
  if (!action || event.altKey || event.metaKey) return;
  action();
  event.preventDefault();
}

function renderLegend() {
  const kinds = [...STATES, ...(HAS_INTERRUPTS ? ["irq", "softirq"] : [])];
  /** @type {(colour: string, text: string) => HTMLElement} */
  const entry = (colour, text) => el("span", {}, coloured("span.swatch", colour), text);
  fill(
    byId("legend"),
    kinds.map((kind) => entry(kind, kind)),
    entry("warning", "gap"),
    estimates.length > 0 && entry("estimate", "estimated"),
    slowestRequests.length > 0 && entry("accent", "slow request"),
  );
}

function startTimeline() {
  const [box, canvas] = [byId("timeline"), byId("tracks")];

  renderLegend();
  watch(["pinned", "search"], () => {
    layOutRows();
    box.scrollTop = 0;
  });
  watch(["look"], measureTimeline);
  watch(VIEW_KEYS, repaintTimeline);
  revealRow(view.pick);
  new ResizeObserver(eachFrame(refreshLook)).observe(box);

  onDrag(canvas, dragTimeline, releaseTimeline);
  canvas.addEventListener("wheel", turnWheel, { passive: false });
  canvas.onpointermove = hover;
  canvas.ondblclick = zoomToPick;
  canvas.onpointerleave = () => {
    pointerTime = null;
    hideTooltip();
  };
  box.onscroll = repaintTimeline;
  box.onkeydown = pressInTimeline;
  byId("zoom-in").onclick = () => zoomByKey(0.5);
  byId("zoom-out").onclick = () => zoomByKey(2);
  byId("zoom-all").onclick = () => showStretch(WHOLE);
  byId("select-view").onclick = () => selectStretch(view);
  byId("show-arrows").onchange = () => change({ arrows: byId("show-arrows").checked });
}
