// Draws the timeline: its axis, its rows, and what lies over them.
"use strict";

/**
 * @param {Pen} context
 * @param {TimelineRow} row
 * @param {number} top
 * @param {number} width
 */
function paintHeading(context, row, top, width) {
  const mark = layout.folded.has(row.group) ? "▸" : "▾";
  context.fillStyle = colour("band");
  context.fillRect(0, top, width, row.height);
  context.fillStyle = colour("muted");
  context.font = `600 ${FONT}`;
  context.fillText(`${mark} ${row.title}`, 12, top + row.height / 2);
  context.font = FONT;
}

/**
 * @param {Pen} context
 * @param {string} name
 * @param {string} aside
 * @param {number} top
 */
function paintRowLabel(context, name, aside, top) {
  const y = top + THREAD_HEIGHT / 2 + 0.5;
  const shown = NARROW.matches ? "" : aside;
  const asideLeft = layout.left - 8 - context.measureText(shown).width;
  context.fillStyle = colour("muted");
  context.fillText(shown, asideLeft, y);
  context.fillStyle = colour("text");
  drawText(context, name, 12, y, asideLeft - (shown ? 16 : 8));
}

/**
 * @param {Pen} context
 * @param {Thread} thread
 * @param {number} top
 */
function paintThread(context, thread, top) {
  paintRowLabel(context, thread.name, String(thread.tid), top);
  paintTrack(context, thread.track, top + 2, THREAD_HEIGHT - 4);
  context.fillStyle = colour("accent");
  paintMarks(context, legsByThread.get(thread) ?? [], top, 3, 1);
  if (selectedThreads().threads?.has(thread)) context.fillRect(3, top + 3, 4, THREAD_HEIGHT - 6);
}

/**
 * @param {Pen} context
 * @param {Cpu} cpu
 * @param {number} top
 */
function paintCpu(context, cpu, top) {
  const load = cpu.busy_share === null ? "" : `${Math.round(100 * cpu.busy_share)}%`;
  paintRowLabel(context, cpu.label, load, top);
  paintTrack(context, cpu.track, top + 2, THREAD_HEIGHT - 4);
  paintTrack(context, cpu.softirqs, top + THREAD_HEIGHT - 1, INTERRUPT_HEIGHT);
  paintTrack(context, cpu.irqs, top + THREAD_HEIGHT - 1, INTERRUPT_HEIGHT);
  for (const id of [null, cpu.cpu]) {
    context.fillStyle = colour("estimate");
    paintMarks(context, estimatesByCpu.get(id) ?? [], top, 2);
    context.fillStyle = colour("warning");
    paintMarks(context, lossesByCpu.get(id) ?? [], top, 2);
  }
}

/**
 * @param {Pen} context
 * @param {TimelineRow} row
 * @param {number} top
 * @param {number} width
 */
function paintRow(context, row, top, width) {
  const { owner, lane } = row;
  if (row.title) return paintHeading(context, row, top, width);
  if (row === rowOf(view.pick)) {
    context.fillStyle = colour("picked");
    context.fillRect(0, top, width, row.height);
  }
  if (lane) {
    paintRowLabel(context, lane.label, "", top);
    lane.paint(context, top);
  } else if (isCpu(owner)) {
    paintCpu(context, owner, top);
  } else {
    paintThread(context, owner, top);
  }
}

/**
 * Round times, about that many pixels apart.
 * @param {Stretch} stretch
 * @param {number} width
 */
function ticksOf({ start, end }, width, pixels = 110) {
  const least = Math.max(((end - start) * pixels) / width, 1);
  const decade = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].map((factor) => factor * decade).find((size) => size >= least);
  const first = Math.ceil(start / step) * step;
  const decimals = clamp(9 - Math.floor(Math.log10(step)), 0, 9);
  return Array.from({ length: Math.max(Math.floor((end - first) / step) + 1, 0) }, (_, i) => ({
    time: first + i * step,
    text: showInstant(first + i * step, decimals),
  }));
}

/** @param {{ time: number, text: string }[]} ticks */
function paintAxis(ticks) {
  const { context, width, height } = beginDrawing(byId("axis"));
  context.fillStyle = colour("line");
  context.fillRect(0, height - 1, width, 1);
  for (const { time } of ticks) context.fillRect(Math.floor(xOf(time)), 4, 1, height);
  context.fillStyle = colour("muted");
  drawText(context, `${showTime(lengthOf(view))} in view`, 12, height / 2, layout.left - 12);
  for (const { time, text } of ticks) {
    const x = xOf(time) + 4;
    if (x + context.measureText(text).width < width) context.fillText(text, x, height / 2);
  }
}

/**
 * @param {Pen} context
 * @param {Stretch} stretch
 * @param {number} height
 * @param {number} alpha
 */
function paintStretch(context, stretch, height, alpha) {
  const [x, width] = pixelsOf(stretch);
  context.fillStyle = colour("accent");
  context.globalAlpha = 0.45;
  for (const edge of [stretch.start, stretch.end]) {
    if (edge >= view.start && edge <= view.end)
      context.fillRect(Math.round(xOf(edge)), 0, 1, height);
  }
  context.globalAlpha = alpha;
  context.fillRect(x, 0, width, height);
  context.globalAlpha = 1;
}

/**
 * Pales what lies outside the selected stretch.
 * @param {Pen} context
 * @param {number} height
 */
function paintUnselected(context, height) {
  const [x, width] = pixelsOf(view.stretch);
  context.fillStyle = colour("panel");
  context.globalAlpha = 0.6;
  context.fillRect(layout.left, 0, x - layout.left, height);
  context.fillRect(x + width, 0, layout.right - x - width, height);
  paintStretch(context, view.stretch, height, 0);
}

/**
 * @param {Pen} context
 * @param {number} scroll
 */
function paintPick(context, scroll) {
  const { pick } = view;
  const row = rowOf(pick);
  if (!row || pick.isWholeRow || !touches(pick, view)) return;
  const [x, width] = pixelsOf(pick);
  const isInterrupt = pick.track && pick.track !== pick.owner.track;
  const [offset, height] = isInterrupt
    ? [THREAD_HEIGHT - 2, INTERRUPT_HEIGHT + 2]
    : [1, THREAD_HEIGHT - 2];
  context.strokeStyle = colour("text");
  context.lineWidth = 2;
  context.strokeRect(x, row.top - scroll + offset, Math.max(width, 1), height);
}

/** @param {Stretch | null} dragged The stretch that is being dragged out. */
function paintTimeline(dragged) {
  const { context, width, height } = beginDrawing(byId("tracks"));
  const scroll = byId("timeline").scrollTop;
  const rows = rowsBetween(scroll, scroll + height);
  const ticks = ticksOf(view, layout.right - layout.left, NARROW.matches ? 75 : 110);

  paintAxis(ticks);
  context.fillStyle = colour("grid");
  for (const { time } of ticks) context.fillRect(Math.floor(xOf(time)), 0, 1, height);
  for (const row of rows) paintRow(context, row, row.top - scroll, width);
  if (view.stretch) paintUnselected(context, height);
  if (explanationOf(view.asked)) paintStretch(context, view.asked, height, 0.06);
  if (dragged) paintStretch(context, dragged, height, 0.15);
  paintPick(context, scroll);
  if (view.arrows) paintArrows(context, rows, scroll);
}
