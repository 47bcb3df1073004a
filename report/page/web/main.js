// Starts each part of the page, and handles the keys that work everywhere.
"use strict";

function setSearch(text) {
  byId("search").value = text;
  const search = text.trim().toLowerCase();
  change(search ? { search, owner: null, span: null } : { search });
}

function clearSearchOrSelection() {
  if (view.search) setSearch("");
  else change({ owner: null, span: null });
}

const KEYS = new Map(
  Object.entries({
    w: () => zoomByKey(2 / 3),
    s: () => zoomByKey(3 / 2),
    "+": () => zoomByKey(2 / 3),
    "-": () => zoomByKey(3 / 2),
    a: () => pan((view.from - view.to) / 8),
    d: () => pan((view.to - view.from) / 8),
    0: showAll,
    f: zoomToSelection,
    b: goToWaker,
    n: () => stepFinding(1),
    p: () => stepFinding(-1),
    t: () => byId("theme").click(),
    c: () => byId("palette").click(),
    "/": () => byId("search").select(),
    "?": () => byId("keys").showModal(),
    escape: clearSearchOrSelection,
  }),
);

function pressKey(event) {
  const typing = event.target.matches("input[type=search], select");
  if (typing || byId("keys").open || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  if (/^[1-9]$/.test(key)) showFinding(trace.findings[key - 1]);
  else if (KEYS.has(key)) KEYS.get(key)();
  else return;
  hideTooltip();
  event.preventDefault();
}

function pressInSearch(event) {
  if (event.key === "Escape") setSearch("");
  else if (event.key === "Enter") change({ owner: matchingThreads()[0] ?? null, span: null });
  else return;
  byId("timeline").focus();
  event.stopPropagation();
}

function renderHeading() {
  document.title = visible(`${trace.title} · schedrec`);
  fill(byId("title"), trace.title);
  fill(byId("overview-text"), trace.overview);
  fill(byId("trust"), trace.trust).classList.toggle("warning", !trace.trusted);
  fill(byId("footer"), `${plural(trace.events, "event")}. Written by schedrec ${trace.version}.`);
}

function startPage() {
  renderHeading();
  startTheme();
  startTimeline();
  startOverview();
  startFindings();
  showFinding(trace.findings[0]);
  // Nothing is selected yet, so that the charts below begin with all threads.
  change({ owner: null, span: null });
  startDelays();
  startFlame();
  startTables();

  byId("search").oninput = (event) => setSearch(event.target.value);
  byId("search").onkeydown = pressInSearch;
  byId("help").onclick = KEYS.get("?");
  document.onkeydown = pressKey;
  document.onscroll = hideTooltip;
  requestAnimationFrame(() => (document.body.dataset.ready = Math.round(performance.now())));
}

startPage();
