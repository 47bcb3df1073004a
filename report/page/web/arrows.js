// Draws wakeups, each from the waker's row to the end of the sleep.
"use strict";

// More than this are a blur, so then only the selected thread's are drawn.
const MOST_ARROWS = 90;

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

function paintArrow(context, x, fromY, toY) {
  const back = Math.sign(fromY - toY) * 7;
  context.fillRect(x - 0.5, fromY, 1, toY + back - fromY);
  context.beginPath();
  context.arc(x, fromY, 2, 0, 2 * Math.PI);
  context.moveTo(x, toY);
  context.lineTo(x - 3.5, toY + back);
  context.lineTo(x + 3.5, toY + back);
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
    all.filter(
      (sleep) => ofPicked(sleep) || (owners.has(wakerOf(sleep)) && !isCpu(wakerOf(sleep))),
    ),
    all.filter((sleep) => ofPicked(sleep) || ofFinding(sleep)),
    all.filter((sleep) => sleep === view.span || ofFinding(sleep)),
  ];
  const chosen = choices.find((sleeps) => sleeps.length <= MOST_ARROWS);
  return chosen ?? all.filter((sleep) => sleep === view.span);
}

function paintArrows(context, rows, scroll) {
  const middle = (row) => row.top - scroll + THREAD_HEIGHT / 2;
  context.fillStyle = colour("text");
  for (const sleep of chooseWakeups(rows)) {
    const [from, to] = [wakerOf(sleep), sleep.track.owner].map((owner) => layout.rowOf.get(owner));
    if (!from || from === to) continue;
    const edge = Math.sign(from.top - to.top) * 2;
    context.globalAlpha = sleep === view.span ? 1 : 0.7;
    paintArrow(context, Math.round(xOf(sleep.end)) + 0.5, middle(from), middle(to) + edge);
  }
  context.globalAlpha = 1;
}
