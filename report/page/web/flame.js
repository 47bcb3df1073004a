// The flame graphs of time off CPU and on it: threads by name, then their stacks from the root down.
"use strict";

const FRAME_HEIGHT = 19;
const NARROWEST_FRAME = 0.003;
// A narrower frame would show only a letter or two, and a narrower graph scrolls.
const LABEL_PIXELS = 42;
const LEAST_GRAPH_PIXELS = 560;
const MOST_FRAMES = 1000;

/** @type {Record<string, string[]>} */
const OFF_CPU_KINDS = {
  "All but idle waits": ["sleeping", "blocked", "runnable", "throttled"],
  Sleeping: ["sleeping"],
  Blocked: ["blocked"],
  "Waiting for a CPU": ["runnable"],
  Throttled: ["throttled"],
  Everything: ["sleeping", "blocked", "runnable", "throttled", "idle"],
};

/**
 * @typedef {{ name: string, side: string, parent: Frame | null, depth: number, amount: number,
 *   times: StackTime[], children?: Frame[] }} Frame
 */

const LEFT_OUT = { user: ["[left out]"], kernel: /** @type {string[]} */ ([]) };

/**
 * The frame at that depth below the root; or null past the leaf.
 * @param {StackTime} time
 * @param {number} depth
 * @param {boolean} byThread
 * @param {boolean} withKernel
 */
function frameAt({ thread, kind, place }, depth, byThread, withKernel) {
  let at = depth - Number(byThread);
  if (at < 0) return { name: thread?.name ?? "(not listed)", side: "thread" };
  const { user, kernel } = place === null ? LEFT_OUT : stacksAt(place);
  if (at < user.length) return { name: user.at(-1 - at), side: "user" };
  at -= user.length;
  if (withKernel && at < kernel.length) return { name: kernel.at(-1 - at), side: "kernel" };
  at -= withKernel ? kernel.length : 0;
  const isNamed = at === 0 && kind !== "sleeping" && kind !== "running";
  return isNamed ? { name: `[${kind}]`, side: "thread" } : null;
}

/**
 * Longest first. The tree grows only where it is wide enough to be drawn.
 * @param {Frame} parent
 */
function childrenOf(parent) {
  const [byThread, withKernel] = [byId("flame-threads").checked, byId("flame-kernel").checked];
  /** @type {Record<string, Map<string, Frame>>} */
  const sides = { thread: new Map(), user: new Map(), kernel: new Map() };
  for (const time of parent.times) {
    const frame = frameAt(time, parent.depth, byThread, withKernel);
    if (!frame) continue;
    const { name, side } = frame;
    if (!sides[side].has(name))
      sides[side].set(name, { name, side, parent, depth: parent.depth + 1, amount: 0, times: [] });
    const child = sides[side].get(name);
    child.amount += time.amount;
    child.times.push(time);
  }
  const children = Object.values(sides).flatMap((frames) => [...frames.values()]);
  return children.sort((a, b) => b.amount - a.amount);
}

class FlameGraph {
  /** @type {Frame} */
  #root = null;
  #mark = "";
  #pixels = 0;

  /**
   * @param {string} id
   * @param {(amount: number) => string} showAmount
   * @param {string} needed The class of events that it is made of.
   * @param {number} sampled What makes it an estimate.
   */
  constructor(id, showAmount, needed, sampled) {
    this.shortfalls = () => describeShortfalls(currentScope(), [needed], sampled);
    this.id = id;
    this.showAmount = showAmount;
    byId(id).onpointerleave = hideTooltip;
  }

  /**
   * @param {StackTimes} stackTimes
   * @param {string} ifEmpty
   */
  render({ times, approximate }, ifEmpty) {
    const amount = sum(times.map((time) => time.amount));
    this.#root = { name: "all", side: "thread", parent: null, depth: 0, amount, times };
    this.#mark = approximate ? "≈ " : "";
    fill(byId(`${this.id}-covers`), describeScope(currentScope(), approximate), this.shortfalls());
    if (amount) this.#draw(this.#root);
    else fill(byId(this.id), el("p.empty", {}, ifEmpty));
  }

  /**
   * @param {Frame} frame
   * @param {number} left
   * @param {number} width
   * @param {Frame} focus
   */
  #button(frame, left, width, focus) {
    const isMatch = view.search && frame.parent && matchesSearch(frame.name);
    const amount = `${this.#mark}${this.showAmount(frame.amount)}`;
    const figures = `${amount} (${showShare(frame.amount / this.#root.amount)})`;
    const style = {
      top: `${frame.depth * FRAME_HEIGHT}px`,
      left: `${left * 100}%`,
      width: `${width * 100}%`,
      "--colour": `var(--${isMatch ? "match" : `${frame.side}-frame`})`,
    };
    // Tab stops only where the next zoom can go, or the graph would hold the keyboard for ever.
    const tabindex = !frame.parent || frame === focus || frame.parent === focus ? null : -1;
    const onclick = () => {
      hideTooltip();
      this.#draw(frame).focus({ preventScroll: true });
    };
    const onpointermove = (/** @type {PointerEvent} */ event) =>
      showTooltip(event, el("p", {}, el("code", {}, frame.name)), figures);
    return el(
      "button",
      { style, tabindex, onclick, onpointermove, "aria-label": `${frame.name}, ${figures}` },
      width * this.#pixels >= LABEL_PIXELS &&
        (frame.side === "thread" ? `${frame.name}  ${amount}` : frame.name),
    );
  }

  /**
   * Draws a frame at full width, under its ancestors, and returns its button.
   * @param {Frame} focus
   */
  #draw(focus) {
    /** @type {{ frame: Frame, left: number, width: number }[]} */
    const placed = [];
    for (let frame = focus; frame; frame = frame.parent)
      placed.unshift({ frame, left: 0, width: 1 });
    for (let i = focus.depth; i < placed.length && placed.length < MOST_FRAMES; i++) {
      let left = placed[i].left;
      for (const frame of (placed[i].frame.children ??= childrenOf(placed[i].frame))) {
        const width = frame.amount / focus.amount;
        if (width >= NARROWEST_FRAME) placed.push({ frame, left, width });
        left += width;
      }
    }
    this.#pixels = Math.max(byId(this.id).clientWidth, LEAST_GRAPH_PIXELS);
    const buttons = placed.map(({ frame, left, width }) => this.#button(frame, left, width, focus));
    const height = `${(placed.at(-1).frame.depth + 1) * FRAME_HEIGHT}px`;
    fill(
      byId(this.id),
      el("div", { style: { height, "min-width": `${LEAST_GRAPH_PIXELS}px` } }, buttons),
    );
    return buttons[focus.depth];
  }
}

function startFlameGraphs() {
  const offCpu = new FlameGraph(
    "off-cpu",
    showTime,
    "sched",
    SAMPLED.preemptions | SAMPLED.shortWaits,
  );
  const onCpu = new FlameGraph(
    "on-cpu",
    (count) => plural(count, "sample"),
    "sample",
    SAMPLED.shortRuns,
  );
  const noSamples = wasRecorded("sample")
    ? "No samples were taken."
    : "Not recorded: samples need rec --sample HZ.";
  const render = () => {
    const kinds = OFF_CPU_KINDS[byId("flame-kind").value];
    const { times, approximate } = offCpuTimes(currentScope());
    const chosen = times.filter(({ kind }) => kinds.includes(kind));
    offCpu.render({ times: chosen, approximate }, "No time was spent in such waits.");
    onCpu.render(onCpuTimes(currentScope()), noSamples);
  };

  fill(
    byId("flame-kind"),
    Object.keys(OFF_CPU_KINDS).map((title) => el("option", {}, title)),
  );
  byId("flames").classList.toggle("has-samples", wasRecorded("sample"));
  for (const id of ["flame-kind", "flame-threads", "flame-kernel"]) byId(id).onchange = render;
  watch(SELECTION_KEYS, render);
}
