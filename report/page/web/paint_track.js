// Draws one track. Wide intervals are boxes; narrow ones and summaries share their pixels by time.
"use strict";

const LABEL_MIN_PIXELS = 26;
const BOX_MIN_PIXELS = 1.5;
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
const TINTS = [0, 0.15, 0.075, 0.21];

/**
 * A stretch as [x, width], clipped to the tracks.
 * @param {Stretch} stretch
 */
function pixelsOf({ start, end }) {
  const left = clamp(xOf(start), layout.left, layout.right);
  return [left, clamp(xOf(end), layout.left, layout.right) - left];
}

function pickedThread() {
  const owner = view.pick?.owner;
  return owner && !isCpu(owner) ? owner : null;
}

/**
 * @param {Pen} context
 * @param {string} kind
 */
function fillOf(context, kind) {
  if (kind === "unknown") return hatching(context);
  return colour({ busy: "running", offline: "sleeping" }[kind] ?? kind);
}

/**
 * On a CPU, neighbours differ in tint, and the picked thread stands out.
 * @param {number} who
 */
function fillOfRun(who) {
  const thread = pickedThread();
  if (thread) return colour(who === thread.index ? "running" : "other-thread");
  const key = `tint${who % TINTS.length}`;
  if (!colours.has(key)) colours.set(key, blend("running", "text", TINTS[who % TINTS.length]));
  return colours.get(key);
}

/**
 * What a box may say, fullest first.
 * @param {Span} span
 */
function spanLabels(span) {
  const length = `${isCut(span) ? "≥ " : ""}${showTime(lengthOf(span))}`;
  const name = glimpseOf(span)?.name;
  if (span.kind === "busy") {
    const thread = threadAt(span.who)?.name ?? "";
    return [name && `${thread} in ${name}`, thread];
  }
  if (span.kind === "running") {
    const cpu = span.who === null ? "" : `CPU ${span.who}`;
    return [name && `${name} on ${cpu}`, name, cpu];
  }
  const kind = span.notes & NOTE.iowait ? "I/O" : span.notes & NOTE.lost ? "lost" : span.kind;
  const isAsleep = ["sleeping", "blocked"].includes(span.kind);
  const where = isAsleep ? [describePlace(span.place), places[span.place].function] : [];
  return [...[...where, kind].map((words) => words && `${length}  ${words}`), length];
}

/**
 * @param {Pen} context
 * @param {Span} span
 * @param {number} x
 * @param {number} top
 * @param {number} width
 * @param {number} height
 */
function paintLabel(context, span, x, top, width, height) {
  const labels = spanLabels(span).filter(Boolean);
  const fits = (/** @type {string} */ label) =>
    label.length * 3 < width && context.measureText(label).width < width - 7;
  const label = labels.find(fits) ?? (span.kind === "busy" && labels.at(-1));
  if (!label) return;
  const isFaint = ["sleeping", "unknown", "offline"].includes(span.kind);
  const isDimmed = span.kind === "busy" && fillOfRun(span.who) === colour("other-thread");
  if (span.kind === "unknown")
    context.clearRect(x + 2, top + 2, context.measureText(label).width + 4, height - 4);
  context.fillStyle = colour(isFaint ? "muted" : isDimmed ? "text" : "on-state");
  drawText(context, label, x + 4, top + height / 2 + 0.5, width - 7);
}

/**
 * @param {Pen} context
 * @param {Track} track
 * @param {number} index
 * @param {number} top
 * @param {number} height
 */
function paintBox(context, track, index, top, height) {
  const { starts, ends, kinds, whos } = track.columns;
  const kind = track.kinds[kinds[index]];
  if (kind === "idle") return;
  const [left, exactWidth] = pixelsOf({ start: starts[index], end: ends[index] });
  const x = Math.round(left);
  const width = Math.round(left + exactWidth) - x;
  context.fillStyle = kind === "busy" ? fillOfRun(whos[index] - 1) : fillOf(context, kind);
  context.fillRect(x, top, kind === "busy" && width > 5 ? width - 1 : width, height);
  if (width >= LABEL_MIN_PIXELS && height > INTERRUPT_HEIGHT)
    paintLabel(context, track.span(index), x, top, width, height);
}

/**
 * Adds a track to the columns of pixels that show a stretch, as a share of each for each kind.
 * `shared` gets a mark for each column that has more than boxes. Returns the indexes of those.
 * @param {Float32Array} columns
 * @param {Uint8Array} shared
 * @param {Track} track
 * @param {Stretch} shown
 */
function addToColumns(columns, shared, track, shown) {
  const { starts, ends, kinds, rests, shares } = track.columns;
  const [count, first, last] = [track.kinds.length, layout.left, layout.right];
  const [origin, scale] = [shown.start, (last - first) / lengthOf(shown)];
  const boxes = [];
  for (let i = track.indexAt(origin); starts[i] < shown.end; i++) {
    const left = Math.max(first + (starts[i] - origin) * scale, first);
    const right = Math.min(first + (ends[i] - origin) * scale, last);
    const isBox = kinds[i] !== MIXED && (ends[i] - starts[i]) * scale >= BOX_MIN_PIXELS;
    if (isBox) boxes.push(i);
    for (let x = left | 0; x < right; x++) {
      const covered = Math.min(right, x + 1) - Math.max(left, x);
      if (kinds[i] !== MIXED) columns[x * count + kinds[i]] += covered;
      else for (let k = 0; k < count; k++) columns[x * count + k] += covered * shares[rests[i] + k];
      if (!isBox) shared[x] = 1;
    }
  }
  return boxes;
}

/**
 * Stacks the shares of each marked column. Anything but sleep gets a height, however brief it was.
 * @param {Pen} context
 * @param {Float32Array} columns
 * @param {Uint8Array} shared
 * @param {string[]} kinds
 * @param {number} top
 * @param {number} height
 */
function paintColumns(context, columns, shared, kinds, top, height, isDimmed = false) {
  const marked = [];
  for (let x = layout.left; x < layout.right; x++) if (shared[x]) marked.push(x);
  const bottoms = new Uint8Array(shared.length);
  for (const kind of STACKING.filter((kind) => kinds.includes(kind))) {
    const [k, count, fillsRest] = [kinds.indexOf(kind), kinds.length, kind === "sleeping"];
    context.fillStyle =
      isDimmed && kind === "busy" ? colour("other-thread") : fillOf(context, kind);
    // Equal neighbours are one rectangle: drawing is what costs.
    const box = { left: 0, right: 0, bottom: 0, size: 0 };
    const paint = () =>
      box.size &&
      context.fillRect(
        box.left,
        top + height - box.bottom - box.size,
        box.right - box.left,
        box.size,
      );
    for (const x of marked) {
      const share = columns[x * count + k];
      if (!share) continue;
      const size = Math.min(
        fillsRest ? height : Math.round(share * height) || 1,
        height - bottoms[x],
      );
      if (x !== box.right || size !== box.size || bottoms[x] !== box.bottom) {
        paint();
        box.left = x;
        box.bottom = bottoms[x];
        box.size = size;
      }
      box.right = x + 1;
      bottoms[x] += size;
    }
    paint();
  }
}

/**
 * A brief run between long sleeps gets its whole pixel, where that cannot pass for a busy stretch.
 * @param {Float32Array} columns
 * @param {Uint8Array} shared
 * @param {string[]} kinds
 */
function enlargeLoneColumns(columns, shared, kinds) {
  const resting = kinds.findIndex((kind) => kind === "sleeping" || kind === "idle");
  for (let x = layout.left; x < layout.right; x++) {
    let isAlone = shared[x] > 0;
    for (let away = 2; isAlone && away <= 4; away++)
      isAlone = !shared[x - away] && !shared[x + away];
    if (!isAlone) continue;
    const shares = columns.subarray(x * kinds.length, (x + 1) * kinds.length);
    const active = shares.reduce((total, share, k) => (k === resting ? total : total + share), 0);
    if (active) shares.set(shares.map((share, k) => (k === resting ? 0 : share / active)));
  }
}

/** @type {WeakMap<Track, Span[]>} */
const doubtfulSpans = new WeakMap();

/** @param {Track} track */
function doubtsOf(track) {
  if (!doubtfulSpans.has(track)) {
    const indexes = [...track.columns.starts.keys()].filter((index) => isDoubtful(track, index));
    doubtfulSpans.set(
      track,
      indexes.map((index) => track.span(index)),
    );
  }
  return doubtfulSpans.get(track);
}

/**
 * @param {Pen} context
 * @param {Track} track
 * @param {number} top
 * @param {number} height
 */
function paintTrack(context, track, top, height) {
  if (!track.columns.starts.length) return;
  const columns = new Float32Array((layout.right + 1) * track.kinds.length);
  const shared = new Uint8Array(layout.right + 1);

  for (const index of addToColumns(columns, shared, track, view))
    paintBox(context, track, index, top, height);
  if (shared.includes(1)) {
    enlargeLoneColumns(columns, shared, track.kinds);
    paintColumns(context, columns, shared, track.kinds, top, height, pickedThread() !== null);
  }
  context.fillStyle = colour("warning");
  paintMarks(context, doubtsOf(track), top + height - 2, 3);
}
