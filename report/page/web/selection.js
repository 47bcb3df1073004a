// The one selection: a stretch of time, and some threads.
"use strict";

/** @typedef {{ stretch: Stretch | null, threads: Set<Thread> | null }} Scope Null is all. */

/** @param {string | null} text */
function matchesSearch(text) {
  return text !== null && text.toLowerCase().includes(view.search.toLowerCase());
}

/**
 * How well a thread answers to the search by what it is; 0 if it does not.
 * @param {Thread} thread
 */
function nameScore(thread) {
  const wanted = view.search.toLowerCase();
  const name = thread.name.toLowerCase();
  const tests = [
    name === wanted || String(thread.tid) === wanted,
    String(thread.tgid) === wanted,
    name.startsWith(wanted),
    name.includes(wanted),
    [thread.process, thread.first_name, thread.cgroup].some(matchesSearch),
  ];
  return tests.includes(true) ? tests.length - tests.indexOf(true) : 0;
}

function threadsInFunction() {
  const isMatch = places.map((_, place) =>
    Object.values(stacksAt(place)).flat().some(matchesSearch),
  );
  const cases = [...series.off_cpu.cases(), ...series.samples.cases()];
  const found = new Set(cases.filter((one) => isMatch[one.subject.place]).map((one) => one.thread));
  return threads.filter((thread) => found.has(thread));
}

/** The best match comes first. Functions count only if no thread has such a name. */
function searchThreads() {
  const scores = new Map(threads.map((thread) => [thread, nameScore(thread)]));
  const named = threads.filter((thread) => scores.get(thread));
  if (!named.length) return { list: threadsInFunction(), byFunction: true };
  return { list: named.sort((a, b) => scores.get(b) - scores.get(a)), byFunction: false };
}

function chosenThreads() {
  if (view.chosen[0] === "p") return threads.filter((thread) => `p${thread.tgid}` === view.chosen);
  return view.chosen
    .split(",")
    .map((index) => threadAt(Number(index)))
    .filter(Boolean);
}

let selected = { key: "\n", threads: /** @type {Set<Thread> | null} */ (null), byFunction: false };

function selectedThreads() {
  const key = `${view.chosen}\n${view.search}`;
  if (selected.key === key) return selected;
  const found = view.search ? searchThreads() : null;
  const list = found?.list ?? (view.chosen ? chosenThreads() : null);
  selected = { key, threads: list && new Set(list), byFunction: Boolean(found?.byFunction) };
  return selected;
}

/** @returns {Scope} */
function currentScope() {
  return { stretch: view.stretch, threads: selectedThreads().threads };
}

/** @param {Scope} scope */
function threadsIn(scope) {
  return scope.threads ? [...scope.threads] : threads;
}

/** @param {Stretch} stretch */
function selectStretch({ start, end }) {
  const [from, to] = [start, end].map((ns) => Math.round(clamp(ns, WHOLE.start, WHOLE.end)));
  change({ stretch: from < to && to - from < lengthOf(WHOLE) ? { start: from, end: to } : null });
}

/** @param {Thread[]} list */
function selectThreads(list) {
  change({ search: "", chosen: list.map((thread) => thread.index).join(",") });
}

/** @param {Thread} thread */
function toggleThread(thread) {
  const list = new Set(selectedThreads().threads);
  if (!list.delete(thread)) list.add(thread);
  selectThreads([...list]);
}

/** @param {Set<Thread> | null} set */
function describeThreads(set) {
  if (!set) return "all threads";
  const [first] = set;
  const count = plural(set.size, "thread");
  if (view.search)
    return `${count} ${selected.byFunction ? "seen in" : "matching"} “${view.search}”`;
  if (first && view.chosen[0] === "p")
    return `process ${first.process ?? first.name} (${first.tgid}), ${count}`;
  return set.size === 1 ? first.label : count;
}

/** @param {Stretch | null} stretch */
function describeStretch(stretch) {
  if (!stretch) return `the whole ${showTime(lengthOf(WHOLE))}`;
  return `${showTime(lengthOf(stretch))} from ${showInstant(stretch.start)}`;
}

/**
 * What a table or a graph covers.
 * @param {Scope} scope
 */
function describeScope(scope, approximate = false) {
  const text = `${describeThreads(scope.threads)}, ${describeStretch(scope.stretch)}`;
  return [`Covers ${text}.`, approximate && " ≈ marks figures from summarised intervals."];
}

function renderSelection() {
  const { stretch, threads } = currentScope();
  /** @type {(text: string, changes: Partial<typeof view>) => HTMLElement} */
  const chip = (text, changes) =>
    el("button.chip", { onclick: () => change(changes), title: "Clear" }, `${text} ×`);

  if (byId("search").value.trim() !== view.search) byId("search").value = view.search;
  byId("selection").hidden = !stretch && !threads;
  fill(
    byId("selection"),
    muted("Tables and graphs cover"),
    threads && chip(describeThreads(threads), { search: "", chosen: "" }),
    stretch && chip(describeStretch(stretch), { stretch: null }),
  );
}

/** @param {KeyboardEvent} event */
function pressInSearch(event) {
  const [first] = view.search ? selectedThreads().threads : [];
  if (event.key === "Escape") change({ search: "" });
  else if (event.key !== "Enter") return;
  else if (first) show(pickOfOwner(first));
  byId("timeline").focus({ preventScroll: true });
  event.stopPropagation();
}

function startSelection() {
  const search = byId("search");
  search.oninput = () => change({ search: search.value.trim(), chosen: "" });
  search.onkeydown = pressInSearch;
  watch(SELECTION_KEYS, renderSelection);
}
