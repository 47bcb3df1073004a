// Which rows the timeline has, and where they and times are on screen.
"use strict";

const HEADING_HEIGHT = 22;
const THREAD_HEIGHT = 20;
const INTERRUPT_HEIGHT = 5;
const CPU_HEIGHT = THREAD_HEIGHT + (trace.has_interrupts ? INTERRUPT_HEIGHT + 1 : 0);
const FEW_CPUS = 8;
const MOST_SHARERS = 8;

const layout = {
  rows: [], // Each has `top` and `height`, and an `owner` or else a `group` and a `title`.
  rowOf: new Map(),
  height: 0,
  left: 0, // The tracks lie between these two.
  right: 0,
  involved: [], // The threads of the selected finding.
  folded: new Set(),
};

function xOf(time) {
  return layout.left + ((time - view.from) / (view.to - view.from)) * (layout.right - layout.left);
}

function timeAt(x) {
  return view.from + ((x - layout.left) / (layout.right - layout.left)) * (view.to - view.from);
}

function nsPerPixel() {
  return (view.to - view.from) / (layout.right - layout.left);
}

function rowAt(y) {
  return layout.rows.find((row) => y >= row.top && y < row.top + row.height) ?? null;
}

// The threads of a finding: its chain of wakeups, then rivals, then others that its quota held.
function threadsOfFinding(finding) {
  const flatten = (steps) => steps.flatMap((step) => [step, ...flatten(step.children)]);
  const steps = flatten(finding.why?.children ?? []);
  steps.sort((a, b) => (a.kind === "rival") - (b.kind === "rival"));
  const all = new Set([finding.tid, ...steps.map((step) => step.tid)]);
  const threads = [...all].map((tid) => findThread(tid, finding.start_ns)).filter(Boolean);
  const cgroup = finding.kind === "throttling" && threads[0]?.cgroup;
  const sharers = trace.threads.filter(
    (thread) => cgroup && thread.cgroup === cgroup && thread.throttled_ns,
  );
  return [...new Set([...threads, ...sharers.slice(0, MOST_SHARERS)])];
}

function addGroup(group, title, owners, height) {
  const add = (row) => {
    layout.rows.push({ ...row, top: layout.height });
    if (row.owner) layout.rowOf.set(row.owner, layout.rows.at(-1));
    layout.height += row.height;
  };
  add({ group, title: `${title} (${showCount(owners.length)})`, height: HEADING_HEIGHT });
  if (!layout.folded.has(group)) owners.forEach((owner) => add({ owner, height }));
}

function layOutRows() {
  const involved = view.finding && !view.search ? threadsOfFinding(view.finding) : [];
  const { start_ns: from = -Infinity, end_ns: to = Infinity } = view.finding ?? {};
  const absent = (thread) => thread.start_ns > to || thread.end_ns < from;
  const others = matchingThreads().filter((thread) => !involved.includes(thread));
  const title = view.search ? "Matching threads" : involved.length ? "Other threads" : "Threads";
  const addCpus = () => addGroup("cpus", "CPUs", trace.cpus, CPU_HEIGHT);
  const cpusFirst = !view.search || trace.cpus.length <= FEW_CPUS;

  Object.assign(layout, { rows: [], rowOf: new Map(), height: 0, involved });
  if (involved.length) {
    addGroup("finding", `Threads in finding ${view.finding.number}`, involved, THREAD_HEIGHT);
  }
  if (cpusFirst) addCpus();
  addGroup(
    "threads",
    title,
    others.sort((a, b) => absent(a) - absent(b)),
    THREAD_HEIGHT,
  );
  if (!cpusFirst) addCpus();
  byId("timeline-height").style.height = `${layout.height}px`;
}

function measureTimeline() {
  const { clientWidth, clientHeight } = byId("timeline");
  byId("tracks").style.height = `${clientHeight}px`;
  layout.left = Math.round(clamp(clientWidth * 0.2, 90, 190));
  layout.right = Math.max(clientWidth - 6, layout.left + 1);
}
