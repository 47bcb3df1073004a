// Keeps the view in the address, for links, reloading and the Back button.
"use strict";

// Moving, zooming and typing make one entry of the history, until they pause this long.
const GESTURE_MS = 600;
const SETTLE_MS = 100;

const address = { hash: "", steps: "", gestureEnd: 0, timer: 0, isDue: false };

/** @param {Stretch} stretch */
function encodeStretch({ start, end }) {
  return `${Math.round(start)}_${Math.round(end)}`;
}

/**
 * @param {string | null} text
 * @returns {Stretch | null}
 */
function decodeStretch(text) {
  const [start, end] = (text ?? "")
    .split("_")
    .map((word) => clamp(Number(word), WHOLE.start, WHOLE.end));
  return start < end ? { start, end } : null;
}

/** All that changes by steps, and not by gestures. */
function encodeSteps() {
  const [pick, why, rows] = [view.pick, view.asked, view.pinned].map((one) => one?.id ?? "none");
  return {
    pick,
    why: why === pick ? "" : why,
    rows: rows === why ? "" : rows,
    select: view.stretch ? encodeStretch(view.stretch) : "",
    threads: view.chosen,
    table: view.table,
    sort: view.sort,
  };
}

function encodeView() {
  const all = { view: encodeStretch(view), ...encodeSteps(), search: view.search };
  return `#${new URLSearchParams(Object.entries(all).filter(([, value]) => value))}`;
}

/**
 * A sandbox forbids this, and browsers ration it; the page works without.
 * @param {"pushState" | "replaceState"} how
 */
function writeAddress(how) {
  clearTimeout(address.timer);
  address.timer = 0;
  try {
    history[how](null, "", address.hash);
  } catch (error) {
    if (!(error instanceof DOMException)) throw error;
  }
}

function recordView() {
  const [hash, steps] = [encodeView(), JSON.stringify(encodeSteps())];
  address.isDue = false;
  if (hash === address.hash) return;
  const isGesture = steps === address.steps;
  const goesOn = isGesture && performance.now() < address.gestureEnd;
  if (address.timer && !goesOn) writeAddress("replaceState");
  Object.assign(address, {
    hash,
    steps,
    gestureEnd: isGesture ? performance.now() + GESTURE_MS : 0,
  });
  if (!goesOn) writeAddress("pushState");
  else address.timer ||= setTimeout(() => writeAddress("replaceState"), SETTLE_MS);
}

function restoreView() {
  const given = new URLSearchParams(location.hash.slice(1));
  const text = (/** @type {string} */ key) => given.get(key) ?? "";
  const pickId = text("pick") || "finding_1_0";
  const askedId = text("why") || pickId;
  const pick = pickOfId(pickId);
  const asked = askedId === pickId ? pick : pickOfId(askedId);
  const shown = decodeStretch(given.get("view"));

  change({ search: text("search"), chosen: text("threads") });
  change({
    pick,
    asked,
    pinned: text("rows") ? pickOfId(text("rows")) : asked,
    stretch: decodeStretch(given.get("select")),
    table: text("table"),
    sort: text("sort"),
  });
  if (shown || !pick) showStretch(shown ?? WHOLE);
  else showWithMargin(pick);
  clearTimeout(address.timer);
  const steps = JSON.stringify(encodeSteps());
  Object.assign(address, { hash: encodeView(), steps, gestureEnd: 0, timer: 0 });
}

function startAddress() {
  restoreView();
  onhashchange = () => {
    restoreView();
    revealRow(view.pick);
  };
  // One click can change the view several times, and makes one entry.
  watch(VIEW_KEYS, () => {
    if (!address.isDue) queueMicrotask(recordView);
    address.isDue = true;
  });
}
