// Which rows the timeline has, and where they and times are on screen.
"use strict";

/**
 * A heading has a title, and any other row an owner or a lane.
 * @typedef {{ top: number, height: number, group: string, title?: string, owner?: Owner,
 *   lane?: Lane }} TimelineRow
 */

const HAS_INTERRUPTS = wasRecorded("irq", "softirq");
const HEADING_HEIGHT = 22;
const THREAD_HEIGHT = 20;
const INTERRUPT_HEIGHT = 5;
const CPU_HEIGHT = THREAD_HEIGHT + (HAS_INTERRUPTS ? INTERRUPT_HEIGHT + 1 : 0);
const FEW_CPUS = 8;
const MOST_SHARERS = 8;

const layout = {
  /** @type {TimelineRow[]} */
  rows: [],
  /** @type {Map<Owner | Lane, TimelineRow>} Of those that are not folded away. */
  rowOf: new Map(),
  height: 0,
  left: 0, // The tracks lie between these two.
  right: 0,
  /** @type {Owner[]} */
  involved: [],
  /** @type {Set<string>} */
  folded: new Set(cpus.length > 4 * FEW_CPUS ? ["cpus"] : []),
};

/** @param {number} time */
function xOf(time) {
  return layout.left + (time - view.start) / nsPerPixel();
}

/** @param {number} x */
function timeAt(x) {
  return view.start + (x - layout.left) * nsPerPixel();
}

function nsPerPixel() {
  return lengthOf(view) / (layout.right - layout.left);
}

/**
 * @param {number} top
 * @param {number} bottom
 */
function rowsBetween(top, bottom) {
  const { rows } = layout;
  const first = countWhile(rows.length, (i) => rows[i].top + rows[i].height <= top);
  return rows.slice(
    first,
    countWhile(rows.length, (i) => rows[i].top <= bottom),
  );
}

/** @param {Picked | null} pick */
function rowOf(pick) {
  return layout.rowOf.get(pick?.lane ?? pick?.owner);
}

/**
 * Its own row, its chain of wakeups, its rivals, and others that its quota held.
 * @param {Picked | null} pick
 * @returns {Owner[]}
 */
function involvedIn(pick) {
  if (!pick) return [];
  const why = explanationOf(pick);
  const steps = (why?.allSteps() ?? []).filter((step) => step.ns >= lengthOf(why) / 100);
  steps.sort((a, b) => Number(a.kind === "rival") - Number(b.kind === "rival"));
  const cgroup = pick.finding?.kind === "throttling" && pick.owner?.cgroup;
  const sharers = cgroup ? threads.filter((one) => one.cgroup === cgroup && one.throttled_ns) : [];
  const owners = [
    pick.owner,
    ...(pick.request?.legs ?? []).map(([tid, start]) => findThread(tid, start)),
    threadAt(pick.one?.subject.owner),
    ...steps.map((step) => findThread(step.tid, step.example.end)),
    ...sharers.slice(0, MOST_SHARERS),
  ];
  return [...new Set(owners.filter(Boolean))];
}

/** @param {Omit<TimelineRow, "top">} row */
function addRow({ group, height, title, owner, lane }) {
  const row = { top: layout.height, group, height, title, owner, lane };
  layout.rows.push(row);
  if (!title) layout.rowOf.set(owner ?? lane, row);
  layout.height += height;
}

/**
 * @param {string} group
 * @param {string} title
 * @param {Owner[]} owners
 */
function addGroup(group, title, owners) {
  addRow({ group, title: `${title} (${showCount(owners.length)})`, height: HEADING_HEIGHT });
  if (layout.folded.has(group)) return;
  for (const owner of owners)
    addRow({ group, owner, height: isCpu(owner) ? CPU_HEIGHT : THREAD_HEIGHT });
}

function layOutRows() {
  const { pinned, search } = view;
  const involved = involvedIn(pinned);
  const isOther = (/** @type {Owner} */ owner) => !involved.includes(owner);
  const listed = search ? [...selectedThreads().threads] : threads;
  const lived = groupBy(listed.filter(isOther), (one) =>
    Boolean(search || touches(one, pinned ?? WHOLE)),
  );
  const others = [true, false].flatMap((key) => lived.get(key) ?? []);
  const title = search ? "Matching threads" : involved.length ? "Other threads" : "Threads";
  const addCpus = () => addGroup("cpus", "CPUs", cpus.filter(isOther));

  Object.assign(layout, { rows: [], rowOf: new Map(), height: 0, involved });
  for (const lane of LANES)
    if (lane.isShown) addRow({ group: "lanes", lane, height: THREAD_HEIGHT });
  if (involved.length)
    addGroup(
      "pinned",
      pinned.finding ? `In finding ${pinned.finding.number}` : "Involved",
      involved,
    );
  if (!search) addCpus();
  addGroup("threads", title, others);
  if (search) addCpus();
  byId("timeline-height").style.height = `${layout.height}px`;
  repaintTimeline();
}

/**
 * Unfolds and scrolls.
 * @param {Picked | null} pick
 */
function revealRow(pick) {
  if (pick?.owner && !rowOf(pick)) {
    const { owner } = pick;
    layout.folded.delete(
      layout.involved.includes(owner) ? "pinned" : isCpu(owner) ? "cpus" : "threads",
    );
    layOutRows();
  }
  const [box, row] = [byId("timeline"), rowOf(pick)];
  if (!row) return;
  const lowest = row.top + row.height - box.clientHeight;
  box.scrollTop = clamp(box.scrollTop, lowest, row.top - HEADING_HEIGHT);
}

function measureTimeline() {
  const { clientWidth, clientHeight } = byId("timeline");
  byId("tracks").style.height = `${clientHeight}px`;
  layout.left = Math.round(clamp(clientWidth * 0.2, 104, 190));
  layout.right = Math.max(clientWidth - 6, layout.left + 1);
}
