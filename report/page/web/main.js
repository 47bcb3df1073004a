// Starts each part of the page, and handles the keys that work everywhere.
"use strict";

function clearOneThing() {
  if (view.search || view.chosen || view.stretch) change({ search: "", chosen: "", stretch: null });
  else change({ pick: null });
}

const KEYS = new Map(
  Object.entries({
    w: () => zoomByKey(2 / 3),
    s: () => zoomByKey(3 / 2),
    "+": () => zoomByKey(2 / 3),
    "-": () => zoomByKey(3 / 2),
    a: () => pan(-lengthOf(view) / 8),
    d: () => pan(lengthOf(view) / 8),
    0: () => showStretch(WHOLE),
    f: zoomToPick,
    v: () => selectStretch(view),
    b: goBehind,
    n: () => stepFinding(1),
    p: () => stepFinding(-1),
    ".": () => stepOccurrence(1),
    ",": () => stepOccurrence(-1),
    h: () => showCell(heat.worst),
    t: () => byId("theme").click(),
    c: () => byId("palette").click(),
    "/": () => byId("search").select(),
    "?": () => byId("keys").showModal(),
    escape: clearOneThing,
  }),
);

/** @param {KeyboardEvent} event */
function pressKey(event) {
  const isTyping = document.activeElement?.matches("input[type=search], select");
  if (isTyping || byId("keys").open || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  if (/^[1-9]$/.test(key)) show(pickOfFinding(findings[Number(key) - 1]));
  else if (KEYS.has(key)) KEYS.get(key)();
  else return;
  hideTooltip();
  event.preventDefault();
}

function renderHeading() {
  document.title = visible(`${data.title} · schedrec`);
  fill(byId("title"), data.title);
  fill(byId("overview-text"), data.overview);
  fill(byId("trust"), data.trust).classList.toggle("warning", !data.trusted);
  fill(byId("footer"), `Written by schedrec ${data.version}.`);
}

/** What lies below the first screen waits until that has been drawn. */
function startRest() {
  watch(SELECTION_KEYS, renderHistogram);
  startHeat();
  startFlameGraphs();
  startTables();
  requestAnimationFrame(
    () => (document.body.dataset.ready = String(Math.round(performance.now()))),
  );
}

function startPage() {
  renderHeading();
  startTheme();
  startAddress();
  startSelection();
  startFindings();
  startWhy();
  watch(["pick"], renderDetails);
  startTimeline();
  startOverview();

  byId("help").onclick = KEYS.get("?");
  document.onkeydown = pressKey;
  document.onscroll = hideTooltip;
  requestAnimationFrame(() => setTimeout(startRest));
}

startPage();
