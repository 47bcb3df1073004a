// The timeline's mouse and keys.
"use strict";

let measured = null;
let pointerTime = null;

const repaintTimeline = eachFrame(() => paintTimeline(measured));

function hitAt({ offsetX: x, offsetY }) {
  const y = offsetY + byId("timeline").scrollTop;
  const row = rowAt(y);
  if (!row?.owner || x < layout.left) return { row, span: null };
  const { owner } = row;
  const onInterrupts = isCpu(owner) && y - row.top >= THREAD_HEIGHT - 2;
  const tracks = onInterrupts ? [owner.irqs, owner.softirqs] : [owner.track];
  const within = (reach) => tracks.map((track) => track.spanNear(timeAt(x), reach)).find(Boolean);
  return { row, span: within(0) ?? within(3 * nsPerPixel()) ?? null };
}

function hover(event) {
  if (event.buttons) return;
  const { row, span } = hitAt(event);
  pointerTime = event.offsetX >= layout.left ? timeAt(event.offsetX) : null;
  event.target.style.cursor = row && (span || event.offsetX < layout.left) ? "pointer" : "";
  if (span) showTooltip(event, describeSpan(span), describeStacks(span, TOOLTIP_FRAMES));
  else if (row?.owner && event.offsetX < layout.left) showTooltip(event, describeOwner(row.owner));
  else hideTooltip();
}

function toggleGroup(group) {
  if (!layout.folded.delete(group)) layout.folded.add(group);
  layOutRows();
  repaintTimeline();
}

function dragTimeline(event, start) {
  if (start.shift) {
    measured = [timeAt(start.x), timeAt(event.offsetX)].sort((a, b) => a - b);
    showTooltip(event, el("b", {}, showTime(measured[1] - measured[0])));
    repaintTimeline();
  } else {
    const ns = (start.x - event.offsetX) * nsPerPixel();
    hideTooltip();
    showStretch(start.from + ns, start.to + ns);
  }
}

function releaseTimeline(event, start, moved) {
  const { row, span } = hitAt(event);
  if (measured) showStretch(...measured);
  else if (!moved && row?.group) toggleGroup(row.group);
  else if (!moved) change({ owner: row?.owner ?? null, span });
  measured = null;
  hideTooltip();
  repaintTimeline();
}

// A plain wheel scrolls the rows. A pinch arrives as a wheel with Ctrl.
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

function selectedTime() {
  const { span, from, to } = view;
  const inView = span && span.end >= from && span.start <= to;
  return inView ? (Math.max(span.start, from) + Math.min(span.end, to)) / 2 : (from + to) / 2;
}

function zoomByKey(factor) {
  const pointing = pointerTime !== null && pointerTime >= view.from && pointerTime <= view.to;
  zoom(factor, pointing ? pointerTime : selectedTime());
}

function selectSpan(span) {
  if (!span) return;
  change({ owner: span.track.owner, span });
  if (span.start >= view.to) pan(span.start - view.to + (view.to - view.from) / 4);
  else if (span.end <= view.from) pan(span.end - view.from - (view.to - view.from) / 4);
}

function stepRow(step) {
  const owners = [...layout.rowOf.keys()];
  const owner = owners[clamp(owners.indexOf(view.owner) + step, 0, owners.length - 1)];
  if (owner) change({ owner, span: owner.track.spanNear(selectedTime()) });
}

function stepSpan(step) {
  const { span, owner } = view;
  if (!owner) stepRow(1);
  else
    selectSpan(
      span ? span.track.spans[span.index + step] : owner.track.spanNear(selectedTime(), Infinity),
    );
}

function zoomToSelection() {
  if (view.span) showWithMargin(view.span.start, view.span.end);
}

function goToWaker() {
  const waker = view.span?.wake && wakerOf(view.span);
  if (!waker) return;
  const tracks = isCpu(waker) ? [waker.irqs, waker.softirqs, waker.track] : [waker.track];
  selectSpan(tracks.map((track) => track.spanNear(view.span.end - 1)).find(Boolean));
}

function revealSelectedRow() {
  const box = byId("timeline");
  const row = layout.rowOf.get(view.owner);
  if (!row) return;
  box.scrollTop = clamp(
    box.scrollTop,
    row.top + row.height - box.clientHeight,
    row.top - HEADING_HEIGHT,
  );
}

function pressInTimeline(event) {
  const action = {
    ArrowUp: () => stepRow(-1),
    ArrowDown: () => stepRow(1),
    ArrowLeft: () => stepSpan(-1),
    ArrowRight: () => stepSpan(1),
    Enter: zoomToSelection,
  }[event.key];
  if (!action || event.altKey || event.metaKey) return;
  action();
  event.preventDefault();
}

function renderLegend() {
  const kinds = [...STATES, ...(trace.has_interrupts ? ["irq", "softirq"] : [])];
  const entry = (colour, text) => el("span", {}, swatch(colour), text);
  fill(
    byId("legend"),
    kinds.map((kind) => entry(kind, kind)),
    trace.losses.length > 0 && entry("warning", "events lost"),
    trace.requests.length > 0 && entry("accent", "slow request"),
  );
}

function startTimeline() {
  const [box, canvas] = [byId("timeline"), byId("tracks")];

  renderLegend();
  watch(["finding", "search"], () => {
    layOutRows();
    box.scrollTop = 0;
  });
  watch(["look"], measureTimeline);
  watch(["owner", "span"], revealSelectedRow);
  watch(["owner", "span"], renderDetails);
  watch(Object.keys(view), repaintTimeline);
  new ResizeObserver(eachFrame(refreshLook)).observe(box);

  onDrag(canvas, dragTimeline, releaseTimeline);
  canvas.addEventListener("wheel", turnWheel, { passive: false });
  canvas.onpointermove = hover;
  canvas.ondblclick = zoomToSelection;
  canvas.onpointerleave = () => {
    pointerTime = null;
    hideTooltip();
  };
  box.onscroll = repaintTimeline;
  box.onkeydown = pressInTimeline;
  byId("zoom-in").onclick = () => zoomByKey(0.5);
  byId("zoom-out").onclick = () => zoomByKey(2);
  byId("zoom-all").onclick = showAll;
  byId("show-arrows").onchange = (event) => change({ arrows: event.target.checked });
}
