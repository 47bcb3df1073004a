// Draws the timeline's rows.
"use strict";

const LABEL_MIN_PIXELS = 26;
// From the bottom up. Sleep fills what is left.
const STACKING = [
  "busy",
  "running",
  "runnable",
  "throttled",
  "blocked",
  "irq",
  "softirq",
  "unknown",
  "offline",
  "sleeping",
];
const TINTS = [0, 0.3, 0.15, 0.42];

// A stretch as [x, width], clipped to the tracks.
function pixelsOf(from, to) {
  const left = clamp(xOf(from), layout.left, layout.right);
  return [left, clamp(xOf(to), layout.left, layout.right) - left];
}

// Null for what is drawn as a gap.
function fillOf(context, kind) {
  if (kind === "idle") return null;
  if (kind === "unknown") return hatching(context);
  return colour({ busy: "running", offline: "sleeping" }[kind] ?? kind);
}

// On a CPU, neighbours differ in tint, and the selected thread stands out.
function fillOfRun(span) {
  const thread = selectedThread();
  if (thread) return colour(span.who === thread.index ? "running" : "other-thread");
  const key = `tint${span.who % TINTS.length}`;
  if (!colours.has(key))
    colours.set(key, blend("running", "text", TINTS[span.who % TINTS.length] / 2));
  return colours.get(key);
}

// What a box may say, fullest first.
function spanLabels(span) {
  const length = showTime(span.end - span.start);
  if (span.kind === "running") return span.who < 0 ? [] : [`CPU ${span.who}`];
  const kind = span.notes & NOTE.iowait ? "I/O" : span.notes & NOTE.lost ? "lost" : span.kind;
  const place = ["sleeping", "blocked"].includes(span.kind) && describePlace(span.place);
  return [place && `${length}  ${place}`, `${length} ${kind}`, length].filter(Boolean);
}

function paintInterval(context, span, top, height) {
  const fillStyle = span.kind === "busy" ? fillOfRun(span) : fillOf(context, span.kind);
  const [left, exactWidth] = pixelsOf(span.start, span.end);
  const x = Math.round(left);
  const width = Math.round(left + exactWidth) - x;
  if (!fillStyle) return;
  context.fillStyle = fillStyle;
  context.fillRect(x, top, span.kind === "busy" && width > 5 ? width - 1 : width, height);
  if (width < LABEL_MIN_PIXELS || height <= INTERRUPT_HEIGHT) return;

  const faint = ["sleeping", "unknown", "offline"].includes(span.kind);
  const dimmed = fillStyle === colour("other-thread");
  const fits = (label) => label.length * 3 < width && context.measureText(label).width < width - 7;
  const label = span.kind === "busy" ? threadName(span.who) : spanLabels(span).find(fits);
  if (!label) return;
  if (span.kind === "unknown")
    context.clearRect(x + 2, top + 2, context.measureText(label).width + 4, height - 4);
  context.fillStyle = colour(faint ? "muted" : dimmed ? "text" : "on-state");
  drawText(context, label, x + 4, top + height / 2 + 0.5, width - 7);
}

// Adds a span to the columns of pixels that it covers, as a share of each for each kind.
function addToColumns(columns, kinds, span, left, right) {
  const kind = span.shares ? -1 : kinds.indexOf(span.kind);
  for (let column = Math.floor(left); column < right; column++) {
    const covered = Math.min(right, column + 1) - Math.max(left, column);
    const at = column * kinds.length;
    if (kind >= 0) columns[at + kind] += covered;
    else for (let k = 0; k < kinds.length; k++) columns[at + k] += covered * span.shares[k];
  }
}

// Stacks each column's shares. Anything but sleep gets a visible height, however brief it was.
function paintColumns(context, columns, kinds, top, height, dimmed = false) {
  const bottoms = new Float32Array(columns.length / kinds.length);
  for (const k of STACKING.map((kind) => kinds.indexOf(kind)).filter((k) => k >= 0)) {
    context.fillStyle =
      dimmed && kinds[k] === "busy" ? colour("other-thread") : fillOf(context, kinds[k]);
    // Equal neighbours are one rectangle: drawing is what costs.
    let [left, lastBottom, lastSize] = [0, 0, 0];
    for (let x = 0; x <= bottoms.length; x++) {
      const [share, bottom] = [columns[x * kinds.length + k], bottoms[x]];
      const wanted = kinds[k] === "sleeping" ? height : Math.max(Math.round(share * height), 1);
      const size = share ? Math.min(wanted, height - bottom) : 0;
      if (size !== lastSize || bottom !== lastBottom) {
        if (lastSize)
          context.fillRect(left, top + height - lastBottom - lastSize, x - left, lastSize);
        [left, lastBottom, lastSize] = [x, bottom, size];
      }
      bottoms[x] += size;
    }
  }
}

function isAlone(marks, x) {
  for (let away = 2; away <= 4; away++) if (marks[x - away] || marks[x + away]) return false;
  return true;
}

// A brief run between long sleeps gets its whole pixel, where that cannot pass for a busy stretch.
function enlargeColumn(shares, kinds) {
  const active = shares.map((share, k) => (["sleeping", "idle"].includes(kinds[k]) ? 0 : share));
  const total = sum(active);
  if (total) shares.set(active.map((share) => share / total));
}

// Wide intervals are boxes. Narrow ones and summaries share their pixels by time.
function paintTrack(context, track, top, height) {
  const { kinds } = track;
  const columns = new Float32Array((layout.right + 1) * kinds.length);
  const shared = new Uint8Array(layout.right + 1);
  const narrow = nsPerPixel() * 1.5;

  for (const span of track.between(view.from, view.to)) {
    const [x, width] = pixelsOf(span.start, span.end);
    addToColumns(columns, kinds, span, x, x + width);
    if (span.shares || span.end - span.start < narrow) shared.fill(1, x, Math.ceil(x + width));
    else paintInterval(context, span, top, height);
  }
  for (let x = layout.left; x < layout.right; x++) {
    const [from, to] = [x * kinds.length, (x + 1) * kinds.length];
    if (!shared[x]) columns.fill(0, from, to);
    else if (isAlone(shared, x)) enlargeColumn(columns.subarray(from, to), kinds);
  }
  paintColumns(context, columns, kinds, top, height, selectedThread() !== null);
}

function paintHeading(context, row, top, width) {
  const mark = layout.folded.has(row.group) ? "▸" : "▾";
  context.fillStyle = colour("band");
  context.fillRect(0, top, width, row.height);
  context.fillStyle = colour("muted");
  context.font = `600 ${FONT}`;
  context.fillText(`${mark} ${row.title}`, 12, top + row.height / 2);
  context.font = FONT;
}

function paintRowLabel(context, owner, y) {
  const aside = isCpu(owner)
    ? `${Math.round((100 * owner.busy_ns) / (trace.to_ns - trace.from_ns))}%`
    : String(owner.tid);
  const asideLeft = layout.left - 8 - context.measureText(aside).width;
  context.fillStyle = colour("muted");
  context.fillText(aside, asideLeft, y);
  context.fillStyle = colour("text");
  drawText(context, owner.name ?? owner.label, 12, y, asideLeft - 16);
}

function paintLosses(context, cpu, top, height) {
  context.fillStyle = colour("warning");
  for (const loss of trace.losses) {
    const elsewhere = loss.cpu !== null && loss.cpu !== cpu.cpu;
    if (elsewhere || loss.end_ns < view.from || loss.start_ns > view.to) continue;
    const [x, width] = pixelsOf(loss.start_ns, loss.end_ns);
    context.fillRect(x, top, Math.max(width, 2), height);
  }
}

function paintRequests(context, owner, top) {
  context.fillStyle = colour("accent");
  for (const { start, end } of owner.requests ?? []) {
    if (end < view.from || start > view.to) continue;
    const [x, width] = pixelsOf(start, end);
    context.fillRect(x, top, Math.max(width - 1, 1), 3);
  }
}

function paintRow(context, { owner, height }, top, width) {
  if (owner === view.owner) {
    context.fillStyle = colour("picked");
    context.fillRect(0, top, width, height);
  }
  paintRowLabel(context, owner, top + THREAD_HEIGHT / 2 + 0.5);
  paintTrack(context, owner.track, top + 2, THREAD_HEIGHT - 4);
  paintRequests(context, owner, top);
  if (!isCpu(owner)) return;
  paintTrack(context, owner.softirqs, top + THREAD_HEIGHT - 1, INTERRUPT_HEIGHT);
  paintTrack(context, owner.irqs, top + THREAD_HEIGHT - 1, INTERRUPT_HEIGHT);
  paintLosses(context, owner, top, 2);
}

// Round times, about `pixels` apart.
function ticksOf(from, to, width, pixels = 110) {
  const least = Math.max(((to - from) * pixels) / width, 1);
  const decade = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].map((factor) => factor * decade).find((size) => size >= least);
  const first = Math.ceil(from / step) * step;
  const decimals = clamp(9 - Math.floor(Math.log10(step)), 0, 9);
  return Array.from({ length: Math.max(Math.floor((to - first) / step) + 1, 0) }, (_, i) => ({
    time: first + i * step,
    text: showInstant(first + i * step, decimals),
  }));
}

function paintAxis(ticks) {
  const { context, width, height } = beginDrawing(byId("axis"));
  context.fillStyle = colour("line");
  context.fillRect(0, height - 1, width, 1);
  for (const { time } of ticks) context.fillRect(Math.floor(xOf(time)), 4, 1, height);
  context.fillStyle = colour("muted");
  drawText(context, `${showTime(view.to - view.from)} in view`, 12, height / 2, layout.left - 16);
  for (const { time, text } of ticks) {
    const x = xOf(time) + 4;
    if (x + context.measureText(text).width < width) context.fillText(text, x, height / 2);
  }
}

function paintStretch(context, from, to, height, alpha) {
  const [x, width] = pixelsOf(from, to);
  context.fillStyle = colour("accent");
  context.globalAlpha = 0.45;
  for (const edge of [from, to]) {
    if (edge >= view.from && edge <= view.to) context.fillRect(Math.round(xOf(edge)), 0, 1, height);
  }
  context.globalAlpha = alpha;
  context.fillRect(x, 0, width, height);
  context.globalAlpha = 1;
}

function paintSelection(context, scroll) {
  const { span } = view;
  const row = span && layout.rowOf.get(span.track.owner);
  if (!row || span.end < view.from || span.start > view.to) return;
  const [x, width] = pixelsOf(span.start, span.end);
  const [offset, height] =
    span.track === row.owner.track
      ? [1, THREAD_HEIGHT - 2]
      : [THREAD_HEIGHT - 2, INTERRUPT_HEIGHT + 2];
  context.strokeStyle = colour("text");
  context.lineWidth = 2;
  context.strokeRect(x, row.top - scroll + offset, Math.max(width, 1), height);
}

// `measured` is the stretch being dragged out, or null.
function paintTimeline(measured) {
  const { context, width, height } = beginDrawing(byId("tracks"));
  const scroll = byId("timeline").scrollTop;
  const rows = layout.rows.filter((r) => r.top + r.height > scroll && r.top < scroll + height);
  const ticks = ticksOf(view.from, view.to, layout.right - layout.left);

  paintAxis(ticks);
  context.fillStyle = colour("grid");
  for (const { time } of ticks) context.fillRect(Math.floor(xOf(time)), 0, 1, height);
  for (const row of rows)
    (row.owner ? paintRow : paintHeading)(context, row, row.top - scroll, width);
  if (view.finding) paintStretch(context, view.finding.start_ns, view.finding.end_ns, height, 0.06);
  if (measured) paintStretch(context, ...measured, height, 0.15);
  paintSelection(context, scroll);
  if (view.arrows) paintArrows(context, rows, scroll);
}
