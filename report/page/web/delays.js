// Waits for a CPU: a histogram of their lengths, and a heat map over time.
// Bin n holds the waits from 2^n µs to twice that, and bin 0 the shorter ones too.
"use strict";

const LEAST_BINS = 12;
const HEAT_MARGIN = { left: 58, right: 12, top: 10, bottom: 24 };

const binCount = trace.heat.reduce((most, cell) => Math.max(most, cell.bin + 1), LEAST_BINS);

function binStart(bin) {
  return bin ? 1024 * 2 ** bin : 0;
}

function describeBin(bin) {
  return `${showTime(binStart(bin))} to ${showTime(binStart(bin + 1))}`;
}

// Counts are on a log scale: the rare long waits are the ones that matter.
function logShare(count, most) {
  return Math.log(count + 1) / Math.log(most + 1);
}

function shortCount(count) {
  const [size, unit] = count < 1000 ? [1, ""] : count < 995e3 ? [1e3, "k"] : [1e6, "M"];
  return unit ? `${Number((count / size).toPrecision(2))}${unit}` : String(count);
}

function histogramBin(count, bin, most, total) {
  const height = `${count ? Math.max(logShare(count, most) * 100, 2) : 0}%`;
  const text = `${describeBin(bin)}: ${plural(count, "wait")} (${showShare(count / total)})`;
  const labelled = bin % Math.ceil(binCount / 6) === 0;
  const onpointermove = (event) => showTooltip(event, text);
  return el(
    "div.bin",
    { role: "img", "aria-label": text, onpointermove, onpointerleave: hideTooltip },
    el("div", { style: { height } }),
    count > 0 && el("span.count", { style: { bottom: height } }, shortCount(count)),
    labelled && el("span.tick", {}, bin ? showRoundTime(binStart(bin)) : "0"),
  );
}

function renderHistogram() {
  const thread = selectedThread();
  const counts = new Array(binCount).fill(0);
  if (thread || view.search) {
    for (const { bins } of thread ? [thread] : matchingThreads()) {
      bins.forEach((count, bin) => (counts[bin] += count));
    }
  } else {
    for (const cell of trace.heat) counts[cell.bin] += cell.count;
  }
  const [total, most] = [sum(counts), Math.max(...counts)];

  fill(byId("histogram-subject"), describeScope(), `: ${plural(total, "wait")}`);
  fill(
    byId("histogram"),
    !total
      ? el("p.empty", {}, "No wait for a CPU was seen.")
      : [
          el(
            "div.bins",
            {},
            counts.map((count, bin) => histogramBin(count, bin, most, total)),
          ),
          el("p.muted", {}, "Number of waits by length; both scales are logarithmic"),
        ],
  );
}

// Whom the histogram and the flame graph are about.
function describeScope() {
  const thread = selectedThread();
  if (thread)
    return [link("All threads", () => change({ owner: null, span: null })), ` › ${thread.label}`];
  return view.search ? "Matching threads" : "All threads";
}

function heatGrid({ clientWidth, clientHeight }) {
  const { left, right, top, bottom } = HEAT_MARGIN;
  const width = Math.max(clientWidth - left - right, 1);
  const x = (time) => left + ((time - trace.from_ns) / (trace.to_ns - trace.from_ns)) * width;
  const y = (bin) => clientHeight - bottom - (bin * (clientHeight - top - bottom)) / binCount;
  const box = ({ column, bin }) => {
    const edge = (at) => Math.round(x(Math.min(trace.from_ns + at * trace.column_ns, trace.to_ns)));
    const [high, low] = [Math.round(y(bin + 1)), Math.round(y(bin))];
    return [edge(column), high, Math.max(edge(column + 1) - edge(column), 1), low - high];
  };
  return { x, y, box, width };
}

function paintHeat() {
  const { context, height } = beginDrawing(byId("heat"));
  const { x, y, box, width } = heatGrid(byId("heat"));
  const most = trace.heat.reduce((count, cell) => Math.max(count, cell.count), 2);
  const [top, bottom] = [y(binCount), y(0)];

  context.textAlign = "right";
  for (let bin = 0; bin <= binCount; bin += Math.ceil(binCount / 6)) {
    context.fillStyle = colour("grid");
    context.fillRect(HEAT_MARGIN.left, Math.round(y(bin)), width, 1);
    context.fillStyle = colour("muted");
    context.fillText(bin ? showRoundTime(binStart(bin)) : "0", HEAT_MARGIN.left - 6, y(bin));
  }
  context.textAlign = "center";
  for (const { time, text } of ticksOf(trace.from_ns, trace.to_ns, width, 90)) {
    context.fillText(text, Math.min(x(time), x(trace.to_ns) - 10), height - 11);
  }
  context.fillStyle = hatching(context);
  for (const { start_ns: start, end_ns: end, sched } of trace.losses) {
    if (sched) context.fillRect(x(start), top, Math.max(x(end) - x(start), 1), bottom - top);
  }
  for (const cell of trace.heat) {
    context.fillStyle = blend("heat-low", "heat-high", Math.log(cell.count) / Math.log(most));
    context.fillRect(...box(cell));
  }
  if (view.to - view.from < trace.to_ns - trace.from_ns) {
    context.strokeStyle = colour("accent");
    context.strokeRect(
      Math.floor(x(view.from)) + 0.5,
      top - 2.5,
      Math.ceil(x(view.to) - x(view.from)),
      bottom - top + 5,
    );
  }
}

function heatCellAt({ offsetX, offsetY, target }) {
  const { box } = heatGrid(target);
  return trace.heat.find((cell) => {
    const [x, y, width, height] = box(cell);
    return offsetX >= x && offsetX < x + width && offsetY >= y && offsetY < y + height;
  });
}

function startDelays() {
  const heat = byId("heat");
  watch(["owner", "search"], renderHistogram);
  watch(["from", "to", "look"], eachFrame(paintHeat));
  heat.onpointerleave = hideTooltip;
  heat.onpointermove = (event) => {
    const cell = heatCellAt(event);
    if (!cell) return hideTooltip();
    showTooltip(
      event,
      el("p", {}, el("b", {}, plural(cell.count, "wait")), ` of ${describeBin(cell.bin)}`),
      el(
        "p",
        {},
        `Longest: ${threadName(cell.thread)}, ${showTime(cell.max_ns)} at ${showInstant(cell.max_start_ns)}`,
      ),
    );
  };
  heat.onclick = (event) => {
    const cell = heatCellAt(event);
    if (cell) goTo(threadsByIndex.get(cell.thread) ?? null, cell.max_start_ns, cell.max_end_ns);
  };
}
