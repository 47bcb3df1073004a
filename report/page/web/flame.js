// The flame graph of time off CPU: threads by name, then their stacks from the root down.
"use strict";

const FRAME_HEIGHT = 19;
const NARROWEST_FRAME = 0.002;
const MOST_FRAMES = 2000;

// An idle wait is a kernel thread's wait for work, or a sleep that outlasts the trace.
const FLAME_KINDS = [
  ["All but idle waits", ["sleeping", "blocked", "runnable", "throttled"]],
  ["Sleeping", ["sleeping"]],
  ["Blocked", ["blocked"]],
  ["Waiting for a CPU", ["runnable"]],
  ["Throttled", ["throttled"]],
  ["Everything", ["sleeping", "blocked", "runnable", "throttled", "idle"]],
];

function flameNode(name, side, parent) {
  return { name, side, parent, depth: parent ? parent.depth + 1 : 0, ns: 0, waits: [] };
}

// The frame of a wait at that depth below the root, as [name, side]; or null past its leaf.
function frameOfWait(wait, depth, { byThread, withKernel }) {
  const [user, kernel] = trace.places[wait.place];
  let at = depth - byThread;
  if (at < 0) return [threadName(wait.thread), "thread"];
  if (at < user.length) return [trace.names[user.at(-1 - at)], "user"];
  at -= user.length;
  if (withKernel && at < kernel.length) return [trace.names[kernel.at(-1 - at)], "kernel"];
  at -= withKernel ? kernel.length : 0;
  return at === 0 && wait.kind !== "sleeping" ? [`[${wait.kind}]`, "thread"] : null;
}

// Longest first. The tree grows only where it is wide enough to be drawn.
function childrenOf(node) {
  const options = {
    byThread: byId("flame-threads").checked,
    withKernel: byId("flame-kernel").checked,
  };
  const children = { thread: new Map(), user: new Map(), kernel: new Map() };
  for (const wait of node.waits) {
    const frame = frameOfWait(wait, node.depth, options);
    if (!frame) continue;
    const [name, side] = frame;
    if (!children[side].has(name)) children[side].set(name, flameNode(name, side, node));
    const child = children[side].get(name);
    child.ns += wait.ns;
    child.waits.push(wait);
  }
  return Object.values(children)
    .flatMap((map) => [...map.values()])
    .sort((a, b) => b.ns - a.ns);
}

function flameRoot() {
  const [, kinds] = FLAME_KINDS[byId("flame-kind").selectedIndex];
  const threads = selectedThread() ? [selectedThread()] : view.search ? matchingThreads() : null;
  const indexes = threads && new Set(threads.map((thread) => thread.index));
  const waits = trace.waits.filter(
    (wait) => kinds.includes(wait.kind) && (indexes?.has(wait.thread) ?? true),
  );
  return { ...flameNode("all", "thread", null), waits, ns: sum(waits.map((wait) => wait.ns)) };
}

function frameButton({ node, left, width }, root, focus) {
  const matches = view.search && node.parent && matchesSearch(node.name);
  const amount = `${showTime(node.ns)} (${showShare(node.ns / root.ns)})`;
  const style = {
    top: `${node.depth * FRAME_HEIGHT}px`,
    left: `${left * 100}%`,
    width: `${width * 100}%`,
    "--colour": `var(--${matches ? "match" : `${node.side}-frame`})`,
  };
  // Tab stops only where the next zoom can go, or the graph would hold the keyboard for ever.
  const tabindex = node === root || node === focus || node.parent === focus ? null : -1;
  const onclick = () => {
    hideTooltip();
    drawFlame(root, node).focus({ preventScroll: true });
  };
  const onpointermove = (event) =>
    showTooltip(event, el("p", {}, el("code", {}, node.name)), amount);
  return el(
    "button",
    { style, tabindex, onclick, onpointermove, "aria-label": `${node.name}, ${amount}` },
    width > 0.015 && (node.side === "thread" ? `${node.name}  ${showTime(node.ns)}` : node.name),
  );
}

// Draws `focus` at full width, under its ancestors, and returns its button.
function drawFlame(root, focus) {
  const ancestors = [];
  for (let node = focus; node; node = node.parent) ancestors.unshift(node);
  const frames = ancestors.map((node) => ({ node, left: 0, width: 1 }));

  for (let i = frames.length - 1; i < frames.length && frames.length < MOST_FRAMES; i++) {
    let { left } = frames[i];
    for (const node of (frames[i].node.children ??= childrenOf(frames[i].node))) {
      const width = node.ns / focus.ns;
      if (width >= NARROWEST_FRAME) frames.push({ node, left, width });
      left += width;
    }
  }
  const buttons = frames.map((frame) => frameButton(frame, root, focus));
  const height = `${(frames.at(-1).node.depth + 1) * FRAME_HEIGHT}px`;
  fill(byId("flame"), el("div", { style: { height } }, buttons));
  return buttons[ancestors.length - 1];
}

function renderFlame() {
  const root = flameRoot();
  const note = trace.places.length > 1 ? "" : ". This trace has no stacks.";
  fill(byId("flame-subject"), describeScope(), note);
  if (root.ns) drawFlame(root, root);
  else fill(byId("flame"), el("p.empty", {}, "No time was spent in such waits."));
}

function startFlame() {
  fill(
    byId("flame-kind"),
    FLAME_KINDS.map(([title]) => el("option", {}, title)),
  );
  for (const id of ["flame-kind", "flame-threads", "flame-kernel"]) byId(id).onchange = renderFlame;
  byId("flame").onpointerleave = hideTooltip;
  watch(["owner", "search"], renderFlame);
}
