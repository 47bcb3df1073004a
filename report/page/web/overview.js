// The strip above the timeline: CPU use over the whole trace, and where the view is in it.
"use strict";

let cpuLoad = new Float32Array(0);

function overviewX(time) {
  const share = (time - trace.from_ns) / (trace.to_ns - trace.from_ns);
  return layout.left + clamp(share, 0, 1) * (layout.right - layout.left);
}

function overviewTime(x) {
  const share = (x - layout.left) / (layout.right - layout.left);
  return trace.from_ns + clamp(share, 0, 1) * (trace.to_ns - trace.from_ns);
}

function measureLoad() {
  const size = (layout.right + 1) * CPU_USES.length;
  if (cpuLoad.length === size) return;
  cpuLoad = new Float32Array(size);
  for (const cpu of trace.cpus) {
    for (const span of cpu.track.spans) {
      addToColumns(cpuLoad, CPU_USES, span, overviewX(span.start), overviewX(span.end));
    }
  }
  cpuLoad = cpuLoad.map((cpus) => cpus / Math.max(trace.cpus.length, 1));
}

function paintFindingMarks(context) {
  context.textAlign = "center";
  for (const finding of [...trace.findings].reverse().concat(view.finding ?? [])) {
    const middle = overviewX((finding.start_ns + finding.end_ns) / 2);
    const x = clamp(middle, layout.left + 8, layout.right - 8);
    context.fillStyle = colour(finding === view.finding ? "accent" : "muted");
    context.beginPath();
    context.arc(x, 11, 7.5, 0, 2 * Math.PI);
    context.fill();
    context.fillStyle = colour("panel");
    context.fillText(finding.number, x, 11.5);
  }
}

function paintOverview() {
  const { context, height } = beginDrawing(byId("overview"));
  const [left, right] = [overviewX(view.from), overviewX(view.to)];

  measureLoad();
  context.fillStyle = colour("muted");
  drawText(context, "CPU use, whole trace", 12, height / 2, layout.left - 16);
  context.fillStyle = colour("band");
  context.fillRect(layout.left, 3, layout.right - layout.left, height - 5);
  context.globalAlpha = 0.55;
  paintColumns(context, cpuLoad, CPU_USES, 3, height - 5);
  context.globalAlpha = 0.15;
  context.fillStyle = context.strokeStyle = colour("accent");
  if (view.to - view.from < trace.to_ns - trace.from_ns) {
    context.fillRect(left, 2, right - left, height - 3);
    context.globalAlpha = 1;
    context.strokeRect(Math.floor(left) + 0.5, 2.5, Math.ceil(right - left), height - 4);
  }
  context.globalAlpha = 1;
  context.fillStyle = colour("warning");
  for (const { start_ns: start, end_ns: end } of trace.losses) {
    context.fillRect(
      overviewX(start),
      height - 4,
      Math.max(overviewX(end) - overviewX(start), 2),
      3,
    );
  }
  paintFindingMarks(context);
}

// Calls `move(event, start)` during a drag, and `end(event, start, moved)` after it or a click.
// `start` has the press's x, its Shift key and the view at that time.
function onDrag(element, move, end) {
  let start = null;
  let moved = false;
  element.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    start = { x: event.offsetX, shift: event.shiftKey, from: view.from, to: view.to };
    moved = false;
    element.setPointerCapture(event.pointerId);
  });
  element.addEventListener("pointermove", (event) => {
    if (start && (moved ||= Math.abs(event.offsetX - start.x) > 3)) move(event, start);
  });
  element.addEventListener("pointerup", (event) => {
    if (start) end(event, start, moved);
    start = null;
  });
  element.addEventListener("pointercancel", () => (start = null));
}

// Dragging the view's box moves it; dragging elsewhere marks a new one; a click centres it.
function startOverview() {
  const drag = (event, start) => {
    const [first, last] = [overviewTime(start.x), overviewTime(event.offsetX)];
    const zoomed = start.to - start.from < trace.to_ns - trace.from_ns;
    if (zoomed && !start.shift && first >= start.from && first <= start.to) {
      showStretch(start.from + last - first, start.to + last - first);
    } else {
      showStretch(Math.min(first, last), Math.max(first, last));
    }
  };
  const release = (event, start, moved) => {
    if (moved || start.x < layout.left) return;
    const near = (f) => Math.abs(overviewX((f.start_ns + f.end_ns) / 2) - start.x) < 9;
    const finding = event.offsetY < 20 && trace.findings.find(near);
    if (finding) showFinding(finding);
    else pan(overviewTime(start.x) - (view.from + view.to) / 2);
  };
  onDrag(byId("overview"), drag, release);
  watch(["from", "to", "finding", "look"], eachFrame(paintOverview));
}
