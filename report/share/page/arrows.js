// Draws wakeups, each from the waker to the moment when the woken thread ran.
"use strict";

// More than this are a blur, so then only the selected thread's are drawn.
const MOST_ARROWS = 90;

// The woken thread's next run; or the wakeup itself, if that run is not known.
function landingOf(sleep) {
  const { spans } = sleep.track;
  let next = sleep.index + 1;
  while (["runnable", "throttled"].includes(spans[next]?.kind)) next++;
  return spans[next]?.kind === "running" ? spans[next].start : sleep.end;
}

// A thread's row; for an interrupt or a timer, the row of the CPU that took it.
function wakerOf({ wake }) {
  const waker = wake.context === "task" ? threadsByIndex.get(wake.who) : cpusById.get(wake.cpu);
  return waker ?? null;
}

function wakeupsInView(threads) {
  const sleeps = [];
  for (const thread of threads) {
    for (const span of thread.track.between(view.from, view.to)) {
      if (span.wake && span.end <= view.to) sleeps.push(span);
    }
  }
  return sleeps;
}

function paintArrow(context, x1, y1, x2, y2) {
  const angle = Math.atan2(y2 - y1, x2 - x1);
  context.beginPath();
  context.moveTo(x1, y1);
  context.lineTo(x2, y2);
  context.stroke();
  context.beginPath();
  context.arc(x1, y1, 2, 0, 2 * Math.PI);
  context.moveTo(x2, y2);
  for (const turn of [-0.45, 0.45]) {
    context.lineTo(x2 - 7 * Math.cos(angle + turn), y2 - 7 * Math.sin(angle + turn));
  }
  context.fill();
}

// The wakeups worth drawing: all between the rows on screen, or else the selected thread's.
function chooseWakeups(rows) {
  const owners = new Set(rows.map((row) => row.owner).filter(Boolean));
  const picked = selectedThread();
  const all = wakeupsInView([...owners].filter((owner) => !isCpu(owner)));
  const ofPicked = (sleep) => picked && [sleep.track.owner, wakerOf(sleep)].includes(picked);
  const ofFinding = (sleep) => {
    const [waker, finding] = [wakerOf(sleep), view.finding];
    const during = finding && sleep.end >= finding.start_ns && sleep.end <= finding.end_ns;
    return during && layout.involved.includes(sleep.track.owner) && layout.involved.includes(waker);
  };
  const choices = [
    all.filter((sleep) => ofPicked(sleep) || (owners.has(wakerOf(sleep)) && !isCpu(wakerOf(sleep)))),
    all.filter((sleep) => ofPicked(sleep) || ofFinding(sleep)),
    all.filter((sleep) => sleep === view.span || ofFinding(sleep)),
  ];
  const chosen = choices.find((sleeps) => sleeps.length <= MOST_ARROWS);
  return chosen ?? all.filter((sleep) => sleep === view.span);
}

function paintArrows(context, rows, scroll, height) {
  context.save();
  context.beginPath();
  context.rect(layout.left, 0, layout.right - layout.left, height);
  context.clip();
  for (const sleep of chooseWakeups(rows)) {
    const [from, to] = [wakerOf(sleep), sleep.track.owner].map((owner) => layout.rowOf.get(owner));
    if (!from || from === to) continue;
    const middle = (row) => row.top - scroll + THREAD_HEIGHT / 2;
    const edge = Math.sign(from.top - to.top) * (THREAD_HEIGHT / 2 - 4);
    const landing = Math.min(xOf(landingOf(sleep)), 1e6);
    context.strokeStyle = context.fillStyle = colour("text");
    context.globalAlpha = sleep === view.span ? 1 : 0.7;
    context.lineWidth = sleep === view.span ? 1.5 : 1;
    paintArrow(context, xOf(sleep.end), middle(from), landing, middle(to) + edge);
  }
  context.restore();
}
