// The list of findings, and the selected one's tree of causes.
"use strict";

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

function showFinding(finding) {
  if (!finding) return;
  const { start_ns: start, end_ns: end } = finding;
  const owner = findThread(finding.tid, start) ?? cpusById.get(finding.cpu) ?? null;
  const spans = owner ? [...owner.track.between(start, end)] : [];
  const longer = (a, b) => (b.end - b.start > a.end - a.start ? b : a);

  change({ finding, owner, span: spans.length ? spans.reduce(longer) : null });
  showWithMargin(start, end);
}

function stepFinding(step) {
  showFinding(trace.findings[trace.findings.indexOf(view.finding) + step]);
}

function findingButton(finding) {
  const times = finding.count > 1 && muted(`${showCount(finding.count)} times`);
  const onclick = () => showFinding(finding);
  return el(
    "button.finding",
    { onclick },
    el("span.badge", {}, String(finding.number)),
    el("span", {}, finding.text),
    el("span.number", {}, el("b", {}, showTime(finding.worst_ns)), times),
  );
}

function treeRow(depth, ...cells) {
  return el("tr", { style: { "--depth": Math.min(depth, 12) } }, cells);
}

function timeCells(ns, kind) {
  const width = `${(100 * ns) / view.finding.why.ns}%`;
  return [
    el("td.number", {}, showTime(ns)),
    el("td.share", {}, coloured("span", STEP_COLOURS[kind] ?? "muted", { width })),
  ];
}

function stepRows(step, depth) {
  const thread = findThread(step.tid, view.finding.start_ns);
  const name = step.name !== null && `${step.name}${step.threads > 1 ? ` ×${step.threads}` : ""}`;
  const select = () => change({ owner: thread, span: thread.track.spanNear(selectedTime()) });
  const what = `${step.what}${step.inferred ? " (inferred)" : ""}`;
  const subject = name && thread ? link(name, select) : name || what;
  return [
    treeRow(
      depth,
      el("td", { title: visible(name || what) }, depth > 0 && muted("└ "), subject),
      timeCells(step.ns, step.kind),
      el("td", { title: visible(what) }, name && what),
      el("td", { title: visible(step.stack.join(" ← ")) }, el("code", {}, step.function)),
    ),
    step.note && treeRow(depth + 1, el("td.note.muted", { colspan: 5 }, step.note)),
    branchRows(step, depth + 1),
  ];
}

function branchRows({ children, others, others_ns: ns }, depth) {
  return [
    children.map((step) => stepRows(step, depth)),
    others > 0 &&
      treeRow(depth, el("td.muted", {}, depth > 0 && "└ ", `${others} more`), timeCells(ns)),
  ];
}

function renderWhy() {
  const { finding } = view;
  const why = finding?.why;
  const buttons = byId("findings").querySelectorAll("button");

  buttons.forEach((button, i) =>
    button.setAttribute("aria-pressed", trace.findings[i] === finding),
  );
  if (!finding) return;
  const list = byId("findings");
  const button = buttons[trace.findings.indexOf(finding)];
  const top = button.offsetTop - buttons[0].offsetTop;
  list.scrollTop = clamp(list.scrollTop, top + button.offsetHeight - list.clientHeight, top);

  const wall = showWallTime(finding.start_ns);
  fill(
    byId("why-subject"),
    why && `${why.name} (${finding.tid}), `,
    `${showTime(finding.end_ns - finding.start_ns)} at ${showInstant(finding.start_ns)}`,
    wall && ` (${wall})`,
  );
  fill(
    byId("why"),
    el("p", {}, why?.text ?? finding.text),
    why && el("table", {}, el("tbody", {}, branchRows(why, 0))),
    el("p.muted", {}, "Next: ", el("code", {}, finding.command)),
  );
  byId("why").scrollTop = 0;
}

function startFindings() {
  if (!trace.findings.length) {
    fill(byId("findings"), el("p.empty", {}, "Nothing unusual was found."));
    byId("why-section").hidden = true;
    byId("answers").classList.add("single");
    return;
  }
  const more =
    trace.unlisted_findings > 0 &&
    el(
      "p.empty",
      {},
      `${showCount(trace.unlisted_findings)} more are in ${trace.program} summary.`,
    );
  fill(byId("findings"), trace.findings.map(findingButton), more);
  watch(["finding"], renderWhy);
}
