// What was picked, in words: for its tooltip, and for the panel under the timeline.
"use strict";

const TOOLTIP_FRAMES = 4;

/**
 * Whether a span lasted longer than the page shows, or may have.
 * @param {Span} span
 */
function isCut({ track, index, notes, start, end, kind }) {
  if (notes & NOTE.cut) return kind !== "unknown";
  if (!isCpu(track.owner) || !["busy", "idle"].includes(kind)) return false;
  const next = track.kinds[track.columns.kinds[index + 1]];
  return start <= WHOLE.start || end >= WHOLE.end || next === "unknown";
}

/** @param {number} ns */
function lengthWords(ns, isLeast = false) {
  return el("b", {}, isLeast && "at least ", showTime(ns));
}

/**
 * Leads to what that thread did for most of a stretch.
 * @param {Thread | undefined} thread
 * @param {Stretch} stretch
 */
function threadLink(thread, stretch) {
  if (!thread) return "a thread that this page does not list";
  return link(thread.label, () => {
    const span = best(thread.track.within(stretch), (span) => overlap(span, stretch));
    showPart(pickOfSpan(span) ?? pickOfOwner(thread));
  });
}

/**
 * @param {Span} span
 * @returns {Content}
 */
function describeState(span) {
  const { kind, notes, who } = span;
  const cpu = who === null ? "a CPU" : `CPU ${who}`;
  switch (kind) {
    case "running":
      return `ran on ${cpu}`;
    case "runnable":
      return `${notes & NOTE.preempted ? "was preempted, and " : ""}waited for ${cpu}`;
    case "throttled":
      return "was held by a CPU quota";
    case "sleeping":
    case "blocked":
      return notes & NOTE.iowait ? "waited for I/O" : kind === "blocked" ? "was blocked" : "slept";
    case "busy":
      return ["ran ", threadLink(threadAt(who), span)];
    case "irq":
    case "softirq":
      return `handled ${kind} ${NAMES[who + 1] ?? ""}`;
    case "unknown":
      return "is unknown";
    default:
      return `was ${kind}`;
  }
}

/** @param {Span} span */
function describeWake(span) {
  const { context, cpu, who } = span.wake;
  if (context === "task") return [" Woken by ", threadLink(threadAt(who), span), "."];
  if (context === "unknown") return " Its waker was not recorded.";
  const name = who === null ? "" : ` ${NAMES[who + 1]}`;
  const source = span.notes & NOTE.timer ? "a timer" : `${context}${name}`;
  return ` Woken by ${source}${cpu === null ? "" : ` on CPU ${cpu}`}.`;
}

/** @param {Span} span */
function describeObject(span) {
  const { name, holder } = span.object;
  const what = span.notes & NOTE.ready ? ` Then ${name} was ready` : ` It waited on ${name}`;
  if (holder === null) return `${what}.`;
  const who = threadLink(threadAt(holder), span);
  if (span.notes & NOTE.lock) return [`${what}, held by `, who, "."];
  if (span.notes & NOTE.peer) return [`${what}, with `, who, " at the other end."];
  return [`${what}: `, who, "."];
}

/** @param {Span} span */
function describeSummary(span) {
  const { kinds } = span.track;
  const shares = kinds
    .map((kind, k) => span.shares[k] && `${showShare(span.shares[k])} ${kind}`)
    .filter(Boolean);
  const name = kinds === CPU_USES ? threadAt(span.who)?.label : NAMES[span.who + 1];
  const longest =
    kinds !== STATES && span.who !== null && name && ` The longest run was of ${name}.`;
  const what = `: ${plural(span.count, "short interval")}, summarised; ≈ ${shares.join(", ")}.`;
  return [" for ", lengthWords(lengthOf(span)), what, longest];
}

/** @param {Span} span */
function describeDoubts(span) {
  const { track, notes, kind, shares } = span;
  const { owner } = track;
  const hasUnknown = kind === "unknown" || shares?.[track.kinds.indexOf("unknown")] > 0;
  const isOnCpu = (/** @type {Gap} */ gap) => isCpu(owner) && [null, owner.cpu].includes(gap.cpu);
  const isHere = (/** @type {Gap} */ gap) =>
    isOnCpu(gap) && touches(gap, span) && (lengthOf(gap) || hasUnknown);
  const gap = losses.find(isHere) ?? estimates.find(isHere);
  const words = [
    hasUnknown && ` Why it is unknown: ${reasonsForUnknown(span)}.`,
    notes & NOTE.inferred && " The throttling is inferred from other threads of its cgroup.",
    notes & NOTE.presumed && " Its stacks are presumed: they are the last found at that place.",
    notes & NOTE.unsampled && " Its stacks were not in the recorder's sample.",
    gap && ` ${describeGap(gap)}`,
  ];
  return words.some(Boolean) && el("span.warning", {}, words);
}

/** @param {Span} span */
function describeSpan(span) {
  if (span.shares) return [describeSummary(span), describeDoubts(span)];
  const place = ["sleeping", "blocked"].includes(span.kind) && describePlace(span.place);
  const glimpse = glimpseOf(span);
  return [
    [" ", describeState(span), " for ", lengthWords(lengthOf(span), isCut(span))],
    place && ` (${place})`,
    glimpse && [", in ", el("code", {}, glimpse.name), ` (${glimpse.evidence})`],
    ".",
    span.object && describeObject(span),
    span.wake && describeWake(span),
    describeDoubts(span),
  ];
}

/** @param {Case} one */
function describeLockWait(one) {
  const { lock, type, caller, owner, owner_inferred: isInferred, unfinished } = one.subject;
  const holder = owner !== null && [
    ", held by ",
    threadLink(threadAt(owner), one),
    isInferred && " (inferred)",
  ];
  const what = ` for ${lock ?? "a kernel lock"}${type ? ` (${type})` : ""}${caller ? ` in ${caller}` : ""}`;
  return [" waited ", lengthWords(one.ns, unfinished), what, holder, "."];
}

/**
 * @param {Case} one
 * @returns {Content}
 */
function describeCase(one) {
  const { subject, ns } = one;
  const length = lengthWords(ns, subject.unfinished);
  switch (one.series) {
    case series.delays:
      return [" waited ", length, ` for ${one.cpu === null ? "a CPU" : `CPU ${one.cpu}`}.`];
    case series.locks:
      return describeLockWait(one);
    case series.work: {
      const verb = subject.class === "workqueue" ? "ran the work item" : `handled ${subject.class}`;
      return [` ${verb} ${subject.name ?? ""} for `, length, "."];
    }
    case series.io:
      return [
        ` made a ${subject.op ?? ""} request to ${subject.device ?? "a disk"} that took `,
        length,
        ".",
      ];
    case series.requests:
      return [` had a request, ${subject.name ?? "unnamed"}, that took `, length, "."];
    default:
      return null;
  }
}

/**
 * For a stretch of a row that is no one span.
 * @param {Picked} pick
 */
function describeTimes(pick) {
  const { kinds } = pick.track;
  const { ns, approximate } = pick.track.times(pick);
  const parts = kinds.map((kind, k) => ns[k] && `${showTime(ns[k])} ${kind}`).filter(Boolean);
  const shown = overlap(pick, WHOLE) < lengthOf(pick) ? ", of which the page has" : ":";
  return [
    " for ",
    lengthWords(lengthOf(pick)),
    `${shown} ${approximate ? "≈ " : ""}${parts.join(", ") || "none"}.`,
  ];
}

/** @param {Owner} owner */
function describeOwner(owner) {
  const times = owner.track.kinds.filter((kind) => owner[`${kind}_ns`] > 0);
  return [
    owner.process && ` of ${owner.process} (${owner.tgid})`,
    owner.cgroup && ` in cgroup ${owner.cgroup}`,
    `: ${times.map((kind) => `${showTime(owner[`${kind}_ns`])} ${kind}`).join(", ")}.`,
  ];
}

/** @param {SlowRequest} request */
function describeRequest({ number, name, id, duration_ns: ns, finished, text }) {
  const what = `, ${name}${id === null ? "" : ` with id ${id}`}, took `;
  return [el("b", {}, `Request ${number}`), what, lengthWords(ns, !finished), `: ${text}.`];
}

/** @param {Picked} pick */
function describePick(pick) {
  const { owner, span, one, gap, request } = pick;
  const when = muted(` At ${showMoment(pick.start)}.`);
  const who = el("b", {}, owner?.label ?? "A thread that this page does not list");
  if (gap)
    return el(
      "p",
      {},
      el("span.warning", {}, describeGap(gap)),
      lengthOf(gap) > 0 && [" It lasted ", lengthWords(lengthOf(gap)), "."],
      when,
    );
  if (request) return el("p", {}, describeRequest(request), when);
  if (pick.isWholeRow) return el("p", {}, who, describeOwner(owner));
  const what =
    (one && describeCase(one)) ?? (span ? describeSpan(span) : pick.track && describeTimes(pick));
  return el("p", {}, who, what || [" for ", lengthWords(lengthOf(pick)), "."], when);
}

/** @param {Picked} pick */
function describeStacks({ span }, mostFrames = Infinity) {
  if (!span) return null;
  if (span.notes & NOTE.leftOut) return el("p.muted", {}, "Its stack did not fit in this page.");
  return Object.entries(stacksAt(glimpseOf(span)?.place ?? span.place)).map(([side, names]) => {
    const shown = names.slice(0, mostFrames).concat(names.length > mostFrames ? "…" : []);
    return (
      names.length > 0 && el("p.stack", {}, muted(`${side} `), el("code", {}, shown.join(" ← ")))
    );
  });
}
