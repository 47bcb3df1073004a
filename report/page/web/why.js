// The tree of causes of the wait that was asked about.
"use strict";

const OPEN_BRANCHES = 5;
/** @type {Record<string, string>} */
const STEP_COLOURS = {
  running: "running",
  rival: "running",
  holder: "running",
  runnable: "runnable",
  late: "runnable",
  throttled: "throttled",
  io: "blocked",
  lock: "blocked",
  reclaim: "blocked",
  steal: "runnable",
  device: "irq",
  irq: "irq",
  softirq: "softirq",
  unknown: "unknown",
};

/** @type {WeakSet<Step[]>} The lists of steps whose lesser ones have been unfolded. */
const unfoldedSteps = new WeakSet();

/**
 * @param {Explanation} why
 * @param {number} depth
 * @param {Content} subject
 * @param {number} ns
 * @param {string} kind
 * @param {Content} what
 */
function treeRow(why, depth, subject, ns, kind = null, what = null) {
  const width = `${(100 * ns) / lengthOf(why)}%`;
  return el(
    "div.step",
    { style: { "--depth": Math.min(depth, 8) } },
    el("span.who", {}, depth > 0 && muted("└ "), subject),
    el("span.number", {}, showTime(ns)),
    el("span.share", {}, coloured("span", STEP_COLOURS[kind] ?? "muted", { width })),
    el("span.what", {}, what),
  );
}

/**
 * @param {Explanation} why
 * @param {Step} step
 * @param {number} depth
 * @returns {Content}
 */
function stepRows(why, step, depth) {
  const { name, function: where, on, detail, note } = step.words;
  const pick = pickOfStep(step);
  const who =
    name !== null && `${name || "(no name)"}${step.threads > 1 ? ` ×${step.threads}` : ""}`;
  const what = `${step.words.what}${step.inferred ? " (inferred)" : ""}`;
  const subject = who && pick ? link(who, () => showPart(pick)) : who || what;
  const aside = [on, detail, note].filter(Boolean).join("; ");
  const words = [
    who && what,
    where && [" in ", el("code", {}, where)],
    aside && muted(` · ${aside}`),
  ];
  const row = treeRow(why, depth, subject, step.ns, step.kind, words);
  row.classList.toggle("picked", isSamePlace(pick, view.pick));
  return [row, step.hadChildren && branchRows(why, step.children, step.ns, depth + 1)];
}

/**
 * @param {Explanation} why
 * @param {Step[]} steps
 * @param {number} totalNs
 * @param {number} depth
 * @returns {Content}
 */
function branchRows(why, steps, totalNs, depth) {
  const isMain = (/** @type {Step} */ step, /** @type {number} */ i) =>
    !i || (i < OPEN_BRANCHES && step.ns >= lengthOf(why) / 100);
  const shown = unfoldedSteps.has(steps) ? steps : steps.filter(isMain);
  const restNs = totalNs - sum(shown.map((step) => step.ns));
  const unfold = () => {
    unfoldedSteps.add(steps);
    renderWhy();
  };
  const rest =
    shown.length < steps.length
      ? el("button.link.fold", { onclick: unfold }, `▸ ${steps.length - shown.length} more`)
      : muted("not in this page");
  return [
    shown.map((step) => stepRows(why, step, depth)),
    restNs > 0 && treeRow(why, depth, rest, restNs),
  ];
}

/** @param {Picked} pick */
function commandToExplain(pick) {
  if (pick.finding && !pick.occurrence) return pick.finding.command;
  if (pick.request) return `${data.program} why ${data.file} --request ${pick.request.number}`;
  const thread = pick.owner && !isCpu(pick.owner) ? pick.owner : null;
  return thread && lengthOf(pick) > 0 && commandFor("why", pick, `-t ${thread.tid} `);
}

/** @param {Picked} pick */
function withoutTree(pick) {
  const { span, finding } = pick;
  const isWait =
    pick.owner && !isCpu(pick.owner) && span?.kind !== "running" && span?.kind !== "unknown";
  const endsHere = span?.wake && span.wake.context !== "task" && span.notes & NOTE.timer;
  const remark = endsHere
    ? "It ended by its own timer."
    : "Its tree is not in the page, where longer waits come first and a costly walk is given up.";
  return [
    finding && !pick.occurrence ? el("p", {}, finding.text) : describePick(pick),
    isWait && !span?.shares && el("p.muted", {}, remark),
  ];
}

function renderOccurrences() {
  const { finding, occurrence } = view.pinned ?? {};
  const count = finding?.occurrences.length ?? 0;
  const listed = count < finding?.count ? `the ${showCount(count)} longest` : showCount(count);
  byId("occurrences").hidden = count < 2;
  fill(
    byId("occurrence"),
    count > 1 && (occurrence ? `${occurrence + 1} of ${listed}` : `Worst of ${listed}`),
  );
}

function renderWhy() {
  const { asked } = view;
  const why = explanationOf(asked);
  const command = asked && commandToExplain(asked);
  const subject = why ?? asked;
  const hadFocus = byId("why").contains(document.activeElement);

  renderOccurrences();
  fill(
    byId("why-subject"),
    asked?.owner && `${asked.owner.label}, `,
    subject && `${showTime(lengthOf(subject))} at ${showMoment(subject.start)}`,
  );
  fill(
    byId("why"),
    !asked && el("p.muted", {}, "Click a wait in the timeline, or the worst of a table's row."),
    why && [el("p", {}, why.text), branchRows(why, why.steps(), lengthOf(why), 0)],
    asked && !why && withoutTree(asked),
    command && el("p.muted", {}, "With the trace: ", el("code", {}, command)),
  );
  if (hadFocus)
    (byId("why").querySelector(".picked button") ?? byId("why")).focus({ preventScroll: true });
}

function startWhy() {
  byId("earlier").onclick = () => stepOccurrence(-1);
  byId("later").onclick = () => stepOccurrence(1);
  watch(["asked", "pick", "pinned"], renderWhy);
  watch(["asked"], () => (byId("why").scrollTop = 0));
}
