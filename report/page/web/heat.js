// The heat map of waits for a CPU, by time and length.
"use strict";

const HEAT_MARGIN = { left: 58, right: 12, top: 10, bottom: 24 };
const HEAT_REACH_PIXELS = 8;

const heat = {
  /** @type {ReturnType<typeof heatOf>} */
  map: null,
  /** @type {HeatCell | null} */
  worst: null,
  /** @type {HeatCell | null} The keyboard's. */
  cursor: null,
};

function heatGrid() {
  const { clientWidth, clientHeight } = byId("heat");
  const { left, right, top, bottom } = HEAT_MARGIN;
  const { shown, columnNs } = heat.map;
  const width = Math.max(clientWidth - left - right, 1);
  const x = (/** @type {number} */ time) =>
    left + clamp((time - shown.start) / lengthOf(shown), 0, 1) * width;
  const y = (/** @type {number} */ bin) =>
    clientHeight - bottom - (bin * (clientHeight - top - bottom)) / binCount();
  /** @type {(cell: HeatCell) => [number, number, number, number]} */
  const box = ({ column, bin }) => {
    const [from, to] = [column, column + 1].map((at) => Math.round(x(shown.start + at * columnNs)));
    const [high, low] = [Math.round(y(bin + 1)), Math.round(y(bin))];
    return [from, high, Math.max(to - from, 1), low - high];
  };
  return { x, y, box, width };
}

function fullestCount() {
  return Math.max(Math.round(best(heat.map.cells, (cell) => cell.count)?.count ?? 0), 2);
}

/**
 * @param {Pen} context
 * @param {number} height
 */
function paintHeatAxes(context, height) {
  const { x, y, width } = heatGrid();
  context.textAlign = "right";
  for (let bin = 0; bin <= binCount(); bin += Math.ceil(binCount() / 6)) {
    context.fillStyle = colour("grid");
    context.fillRect(HEAT_MARGIN.left, Math.round(y(bin)), width, 1);
    context.fillStyle = colour("muted");
    context.fillText(showRoundTime(binStart(bin)), HEAT_MARGIN.left - 6, y(bin));
  }
  context.textAlign = "center";
  for (const { time, text } of ticksOf(heat.map.shown, width, 90))
    context.fillText(text, Math.min(x(time), x(Infinity) - 10), height - 11);
}

/**
 * @param {Pen} context
 * @param {HeatCell} cell
 * @param {string} name
 */
function paintRing(context, cell, name) {
  const [x, y, width, height] = heatGrid().box(cell);
  context.strokeStyle = colour(name);
  context.lineWidth = 2;
  context.beginPath();
  context.arc(x + width / 2, y + height / 2, 9, 0, 2 * Math.PI);
  context.stroke();
}

function paintHeat() {
  const { context, height } = beginDrawing(byId("heat"));
  const { x, y, box } = heatGrid();
  const [top, bottom, most] = [y(binCount()), y(0), fullestCount()];

  paintHeatAxes(context, height);
  context.fillStyle = hatching(context);
  for (const { start, end } of lossesIn(heat.map.shown, ["sched"]))
    context.fillRect(x(start), top, Math.max(x(end) - x(start), 1), bottom - top);
  for (const cell of heat.map.cells) {
    const share = Math.log(Math.max(cell.count, 1)) / Math.log(most);
    context.fillStyle =
      cell === heat.worst ? colour("irq") : blend("heat-low", "heat-high", Math.min(share, 1));
    context.fillRect(...box(cell));
  }
  if (heat.worst) paintRing(context, heat.worst, "irq");
  if (heat.cursor) paintRing(context, heat.cursor, "accent");
}

/** The timeline's view, as a box that moves without the cells being drawn again. */
function placeHeatView() {
  const { x } = heatGrid();
  const isPart =
    overlap(view, heat.map.shown) > 0 && overlap(view, heat.map.shown) < lengthOf(heat.map.shown);
  const [left, width] = [x(view.start), x(view.end) - x(view.start)];
  byId("heat-view").hidden = !isPart;
  Object.assign(byId("heat-view").style, { left: `${left}px`, width: `${width}px` });
}

/** @param {Delay} delay */
function describeDelay({ thread, ns, start, one }) {
  const length = `${one?.subject.unfinished ? "at least " : ""}${showTime(ns)}`;
  return `${thread?.name ?? "a thread that is not listed"}, ${length} at ${showInstant(start, 3)}`;
}

/** @param {HeatCell} cell */
function describeCell({ count, bin, longest }) {
  const waits = `${heat.map.approximate ? "≈ " : ""}${plural(Math.ceil(count) || 1, "wait")}`;
  return `${waits} of ${describeBin(bin)}.${longest ? ` Longest: ${describeDelay(longest)}.` : ""}`;
}

/** @param {HeatCell | null} cell */
function showCell(cell) {
  if (cell?.longest) return show(pickOfDelay(cell.longest));
  if (!cell) return;
  const start = heat.map.shown.start + cell.column * heat.map.columnNs;
  showWithMargin({ start, end: start + heat.map.columnNs });
  scrollToTimeline();
}

function renderHeat() {
  const scope = currentScope();
  heat.map = heatOf(scope);
  heat.worst = best(
    heat.map.cells.filter((cell) => cell.longest),
    (cell) => cell.longest.ns,
  );
  heat.cursor = null;
  const worst =
    heat.worst && link(`◎ Worst: ${describeDelay(heat.worst.longest)}`, () => showCell(heat.worst));
  const most = `${heat.map.approximate ? "≈ " : ""}${plural(fullestCount(), "wait")}`;
  fill(
    byId("heat-covers"),
    describeScope(scope, heat.map.approximate),
    describeShortfalls(scope, ["sched"]),
  );
  fill(byId("heat-key"), worst, el("span.muted", {}, "1", el("span.ramp"), `${most} in a cell`));
  fill(byId("heat-cell"));
}

/**
 * Cells are small, so the nearest one will do.
 * @param {MouseEvent} event
 */
function heatCellAt({ offsetX, offsetY }) {
  const { box } = heatGrid();
  const distance = (/** @type {HeatCell} */ cell) => {
    const [x, y, width, height] = box(cell);
    return Math.max(x - offsetX, offsetX - x - width, y - offsetY, offsetY - y - height);
  };
  const cell = best(heat.map.cells, (cell) => -distance(cell));
  return cell && distance(cell) <= HEAT_REACH_PIXELS ? cell : null;
}

/** @param {HeatCell | null} cell */
function moveHeatCursor(cell) {
  heat.cursor = cell;
  fill(byId("heat-cell"), cell && describeCell(cell));
  paintHeat();
}

/**
 * Left and right go to the top of the next column, and up and down along this one.
 * @param {KeyboardEvent} event
 */
function pressInHeat(event) {
  const from = heat.cursor ?? heat.worst;
  const across = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const up = { ArrowDown: -1, ArrowUp: 1 }[event.key];
  if (!from || event.altKey || !(across || up || event.key === "Enter")) return;
  event.preventDefault();
  if (event.key === "Enter") return showCell(from);
  const ahead = heat.map.cells.filter(({ column, bin }) =>
    across
      ? (column - from.column) * across > 0
      : column === from.column && (bin - from.bin) * up > 0,
  );
  moveHeatCursor(
    best(ahead, ({ column, bin }) => (across ? bin - column * across * BINS : -bin * up)) ?? from,
  );
}

function startHeat() {
  const canvas = byId("heat");
  watch(SELECTION_KEYS, renderHeat);
  watch([...SELECTION_KEYS, "look"], eachFrame(paintHeat));
  watch([...SELECTION_KEYS, "look", "start", "end"], eachFrame(placeHeatView));
  canvas.onkeydown = pressInHeat;
  canvas.onfocus = () => moveHeatCursor(heat.worst);
  canvas.onblur = () => moveHeatCursor(null);
  canvas.onclick = (/** @type {MouseEvent} */ event) => showCell(heatCellAt(event));
  canvas.onpointerleave = hideTooltip;
  canvas.onpointermove = (/** @type {MouseEvent} */ event) => {
    const cell = heatCellAt(event);
    if (cell) showTooltip(event, describeCell(cell));
    else hideTooltip();
  };
}
