// What the reader is looking at. Parts of the page change it, and listen for its changes.
"use strict";

const SHORTEST_VIEW_NS = 200;

const view = {
  from: trace.from_ns,
  to: trace.to_ns,
  finding: null,
  owner: null, // The selected thread or CPU.
  span: null,
  search: "",
  arrows: true,
  look: 0, // Counts changes of colour and size.
};

const watchers = [];

// Calls `render` now, and whenever one of the view's `keys` changes.
function watch(keys, render) {
  watchers.push({ keys, render });
  render();
}

function change(changes) {
  const changed = Object.keys(changes).filter((key) => view[key] !== changes[key]);
  Object.assign(view, changes);
  for (const { keys, render } of watchers) {
    if (keys.some((key) => changed.includes(key))) render();
  }
}

// For drawing: at most once a frame, however often it is called.
function eachFrame(draw) {
  let due = false;
  return () => {
    if (due) return;
    due = true;
    requestAnimationFrame(() => {
      due = false;
      draw();
    });
  };
}

function showStretch(from, to) {
  const length = Math.min(Math.max(to - from, SHORTEST_VIEW_NS), trace.to_ns - trace.from_ns);
  const start = clamp((from + to - length) / 2, trace.from_ns, trace.to_ns - length);
  change({ from: start, to: start + length });
}

function showAll() {
  showStretch(trace.from_ns, trace.to_ns);
}

function showWithMargin(from, to) {
  const margin = (to - from) / 4;
  showStretch(from - margin, to + margin);
}

function zoom(factor, pivot = (view.from + view.to) / 2) {
  const kept = Math.max(factor, SHORTEST_VIEW_NS / (view.to - view.from));
  showStretch(pivot - (pivot - view.from) * kept, pivot + (view.to - pivot) * kept);
}

function pan(ns) {
  showStretch(view.from + ns, view.to + ns);
}

// Selects what a thread or CPU was doing in a stretch, and brings it on screen.
function goTo(owner, from, to) {
  showWithMargin(from, to);
  change({ owner, span: owner?.track.spanNear((from + to) / 2) ?? null });
  byId("timeline").closest("section").scrollIntoView({ block: "nearest" });
}

function selectedThread() {
  return view.owner && !isCpu(view.owner) ? view.owner : null;
}

function matchesSearch(text) {
  return text.toLowerCase().includes(view.search);
}

let lastSearch = { search: "", threads: trace.threads };

// The threads whose name, id or cgroup matches, or that waited in a function that does.
function matchingThreads() {
  if (lastSearch.search === view.search) return lastSearch.threads;
  const names = trace.names.map(matchesSearch);
  const places = trace.places.map((place) => place.flat().some((name) => names[name]));
  const waiters = new Set(trace.waits.filter((w) => places[w.place]).map((w) => w.thread));
  const threads = trace.threads.filter(
    (thread) =>
      thread.searchText.includes(view.search) ||
      waiters.has(thread.index) ||
      [thread.tid, thread.tgid].includes(Number(view.search)),
  );
  lastSearch = { search: view.search, threads };
  return threads;
}
