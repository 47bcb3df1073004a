// A span in words: for its tooltip, and for the panel under the timeline.
"use strict";

const TOOLTIP_FRAMES = 4;

function threadLink(index, time) {
  const thread = threadsByIndex.get(index);
  if (!thread) return "a thread that this page does not list";
  return link(thread.label, () => change({ owner: thread, span: thread.track.spanNear(time) }));
}

function describeState(span) {
  const { kind, notes, who } = span;
  const cpu = who < 0 ? "a CPU" : `CPU ${who}`;
  switch (kind) {
    case "running":
      return `ran on ${cpu}`;
    case "runnable":
      return `${notes & NOTE.preempted ? "was preempted, and " : ""}waited for ${cpu}`;
    case "throttled":
      return `was held by a CPU quota${notes & NOTE.inferred ? " (inferred)" : ""}`;
    case "sleeping":
    case "blocked":
      return notes & NOTE.iowait ? "waited for I/O" : kind === "blocked" ? "was blocked" : "slept";
    case "busy":
      return ["ran ", threadLink(who, (span.start + span.end) / 2)];
    case "irq":
    case "softirq":
      return `handled ${kind} ${trace.names[who] ?? ""}`;
    case "unknown":
      if (notes & NOTE.lost) return "is unknown (events were lost)";
      return notes & NOTE.anomaly ? "is unknown (events contradict each other)" : "is unknown";
    default:
      return `was ${kind}`;
  }
}

function describeWake({ wake, notes, end }) {
  if (wake.context === "task") return [" Woken by ", threadLink(wake.who, end - 1), "."];
  if (wake.context === "unknown") return " Its waker was not recorded.";
  const source = notes & NOTE.timer ? "a timer" : `${wake.context} ${trace.names[wake.who] ?? ""}`;
  return ` Woken by ${source.trim()}${wake.cpu < 0 ? "" : ` on CPU ${wake.cpu}`}.`;
}

function describeObject({ object: { name, holder }, notes, start }) {
  const words = trace.names[name];
  const what = notes & NOTE.ready ? ` Then ${words} was ready` : ` It waited on ${words}`;
  if (holder < 0) return `${what}.`;
  const who = threadLink(holder, start);
  if (notes & NOTE.lock) return [`${what}, held by `, who, "."];
  if (notes & NOTE.peer) return [`${what}, with `, who, " at the other end."];
  return [`${what}: `, who, "."];
}

function describeSummary(span) {
  const { kinds } = span.track;
  const shares = kinds.map(
    (kind, k) => span.shares[k] > 0 && `${showShare(span.shares[k])} ${kind}`,
  );
  const name = kinds === CPU_USES ? threadName(span.who) : trace.names[span.who];
  const longest = kinds !== STATES && span.who >= 0 && ` The longest run was of ${name}.`;
  return [
    `: ${plural(span.count, "short interval")}, summarised; `,
    shares.filter(Boolean).join(", "),
    ".",
    longest,
  ];
}

function describeLosses({ start, end, track: { owner } }) {
  const overlaps = (loss) => loss.start_ns <= end && loss.end_ns >= start;
  const loss = trace.losses.find((l) => overlaps(l) && [null, owner.cpu].includes(l.cpu));
  if (!isCpu(owner) || !loss) return null;
  const count = loss.count ? plural(loss.count, "event") : "events";
  return el("span.warning", {}, ` Lost here: ${count} (${loss.cause.replaceAll("_", " ")}).`);
}

function describeSpan(span) {
  const length = el("b", {}, showTime(span.end - span.start));
  const place = ["sleeping", "blocked"].includes(span.kind) && describePlace(span.place);
  const wall = showWallTime(span.start);
  const when = muted(` At ${showInstant(span.start)}${wall ? ` (${wall})` : ""}.`);
  const what = span.shares
    ? [" for ", length, describeSummary(span)]
    : [
        " ",
        describeState(span),
        " for ",
        length,
        place && ` (${place})`,
        ".",
        span.object && describeObject(span),
        span.wake && describeWake(span),
      ];
  return el("p", {}, el("b", {}, span.track.owner.label), what, describeLosses(span), when);
}

function describeStacks(span, mostFrames = Infinity) {
  if (span.notes & NOTE.leftOut) return el("p.muted", {}, "Its stack did not fit in this page.");
  return Object.entries(stacksAt(span.place)).map(([side, names]) => {
    const shown = names.slice(0, mostFrames).concat(names.length > mostFrames ? "…" : []);
    return (
      names.length > 0 && el("p.stack", {}, muted(`${side} `), el("code", {}, shown.join(" ← ")))
    );
  });
}

function describeNextStep({ shares, kind, start, end, track }) {
  const { owner } = track;
  if (shares) return ["For every interval: ", el("code", {}, commandFor("html", start, end))];
  if (isCpu(owner) || kind === "running" || end === start) return null;
  return ["Next: ", el("code", {}, commandFor("why", start, end, `-t ${owner.tid} `))];
}

function describeOwner(owner) {
  const kinds = isCpu(owner) ? CPU_USES : STATES;
  const times = kinds.filter((kind) => owner[`${kind}_ns`] > 0);
  return [
    el("p", {}, el("b", {}, owner.label), owner.cgroup && muted(` in cgroup ${owner.cgroup}`)),
    el("p", {}, times.map((kind) => `${showTime(owner[`${kind}_ns`])} ${kind}`).join(", ")),
  ];
}

function describeNothing() {
  const resolution = showTime(trace.resolution_ns);
  const around = trace.findings.length ? "Away from the findings, runs" : "Runs";
  return [
    el(
      "p.muted",
      {},
      "Click an interval for its stack and its waker. Drag to move; Ctrl + wheel, or W and S, to zoom.",
    ),
    trace.resolution_ns > 0 &&
      el(
        "p.muted",
        {},
        `${around} of intervals shorter than ${resolution} are summarised as stacked bars.`,
      ),
  ];
}

function renderDetails() {
  const { span, owner } = view;
  const next = span && describeNextStep(span);
  const ofSpan = span && [
    describeSpan(span),
    describeStacks(span),
    next && el("p.muted", {}, next),
  ];
  fill(byId("details"), ofSpan ?? (owner ? describeOwner(owner) : describeNothing()));
}
