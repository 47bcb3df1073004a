// The histogram of waits for a CPU.
"use strict";

/** @param {number} count */
function shortCount(count) {
  if (count < 1000) return String(count);
  const inThousands = count < 995e3;
  return `${Number((count / (inThousands ? 1e3 : 1e6)).toPrecision(2))}${inThousands ? "k" : "M"}`;
}

/**
 * Heights are on a log scale: the rare long waits are the ones that matter.
 * @param {number[]} counts
 * @param {number} bin
 */
function histogramBin(counts, bin) {
  const count = counts[bin];
  const share = Math.log(count + 1) / Math.log(Math.max(...counts) + 1);
  const height = `${count ? Math.max(share * 100, 2) : 0}%`;
  const text = `${describeBin(bin)}: ${plural(count, "wait")} (${showShare(count / sum(counts))})`;
  const onpointermove = (/** @type {PointerEvent} */ event) => showTooltip(event, text);
  return el(
    "div.bin",
    { role: "img", "aria-label": text, onpointermove, onpointerleave: hideTooltip },
    el("div", { style: { height } }),
    count > 0 && el("span.count", { style: { bottom: height } }, shortCount(count)),
    bin % Math.ceil(counts.length / 6) === 0 && el("span.tick", {}, showRoundTime(binStart(bin))),
  );
}

function renderHistogram() {
  const scope = currentScope();
  const { counts, approximate } = histogramOf(scope);
  const total = `${approximate ? "≈ " : ""}${plural(sum(counts), "wait")}`;

  fill(byId("histogram-covers"), describeScope(scope, approximate));
  if (!sum(counts))
    return fill(byId("histogram"), el("p.empty", {}, "No wait for a CPU was seen."));
  fill(
    byId("histogram"),
    el(
      "div.bins",
      {},
      counts.map((_, bin) => histogramBin(counts, bin)),
    ),
    el("p.muted", {}, `${total}, by length. Both scales are logarithmic.`),
  );
}
