// The panel under the timeline: what was picked, and what can be done with it.
"use strict";

function describeNothing() {
  const around = findings.length ? "Away from the findings, runs" : "Runs";
  const hint =
    "Click an interval for its explanation, and a thread's name to select it. Drag to move, and Shift + drag to select a stretch.";
  const summarised = `${around} of intervals shorter than ${showTime(data.resolution_ns)} are summarised as stacked bars.`;
  return [el("p.muted", {}, hint), data.resolution_ns > 0 && el("p.muted", {}, summarised)];
}

/** @param {Picked} pick */
function detailActions(pick) {
  const { owner, span } = pick;
  const thread = owner && !isCpu(owner) ? owner : null;
  const hasCause = nextInTree(pick, pick) || (span?.wake && pickOfWaker(span));
  const selectProcess = () => change({ search: "", chosen: `p${thread.tgid}` });
  return el(
    "p.actions",
    {},
    hasCause && link("What it waited for (B)", goBehind),
    !pick.isWholeRow &&
      lengthOf(pick) > 0 &&
      link("Select this stretch", () => selectStretch(pick)),
    thread && link("Select this thread", () => selectThreads([thread])),
    thread && thread.tgid !== null && link("Select its process", selectProcess),
  );
}

function renderDetails() {
  const { pick } = view;
  if (!pick) return fill(byId("details"), describeNothing());
  const closer = pick.span?.shares && [
    "For every interval: ",
    el("code", {}, commandFor("html", pick)),
  ];
  fill(
    byId("details"),
    describePick(pick),
    describeStacks(pick),
    closer && el("p.muted", {}, closer),
    detailActions(pick),
  );
}
