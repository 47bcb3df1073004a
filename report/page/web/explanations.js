// The trees that `rep why` gives. report/page/explanations.c writes them.
"use strict";

/**
 * @typedef {object} Step
 * @property {string} kind
 * @property {number} ns
 * @property {number | null} tid
 * @property {number} threads How many share the row.
 * @property {Stretch} example The stretch that has most of it.
 * @property {boolean} inferred
 * @property {boolean} hadChildren Some or all may not have fitted in the page.
 * @property {Record<"name" | "what" | "function" | "on" | "detail" | "note", string | null>} words
 * @property {Step[]} children
 */

class Explanation {
  /**
   * @param {number} tid
   * @param {Stretch} stretch
   * @param {string} text
   * @param {string} steps
   */
  constructor(tid, { start, end }, text, steps, finding = 0) {
    this.tid = tid;
    this.start = start;
    this.end = end;
    this.text = text;
    this.finding = finding;
    this.steps = once(() => this.#decode(steps));
  }

  /** Parents before their children. */
  allSteps() {
    /** @type {(steps: Step[]) => Step[]} */
    const flatten = (steps) => steps.flatMap((step) => [step, ...flatten(step.children)]);
    return flatten(this.steps());
  }

  /** @param {string} text */
  #decode(text) {
    /** @type {Step[][]} The lists that are open at each depth. */
    const levels = [[]];
    new Numbers(text).all((numbers) => {
      const [depth, head] = [numbers.next(), numbers.next()];
      levels[depth + 1] = [];
      levels[depth].push({
        kind: data.step_names[head >> 2],
        hadChildren: Boolean(head & 2),
        inferred: Boolean(head & 1),
        ns: numbers.signed(),
        tid: numbers.id(),
        threads: numbers.next(),
        example: { start: this.start + numbers.signed(), end: this.end + numbers.signed() },
        words: {
          name: numbers.name(),
          what: numbers.name(),
          function: numbers.name(),
          on: numbers.name(),
          detail: numbers.name(),
          note: numbers.name(),
        },
        children: levels[depth + 1],
      });
    });
    return levels[0];
  }
}

const explanations = unpack(data.explanations).map(
  (row) => new Explanation(row.tid, row, row.text, row.steps, row.finding),
);
const explanationsByTid = groupBy(explanations, (why) => why.tid);
const explanationsOfRequests = new Map(
  slowestRequests.map((one) => [one, new Explanation(one.end_tid, one, one.sentence, one.steps)]),
);

/**
 * That of the wait which most nearly is the stretch. A wait can hold several intervals, but a
 * finding's window can hold anything.
 * @param {Thread} thread
 * @param {Stretch} stretch
 */
function explanationOfWait(thread, stretch) {
  const all = [thread.tid, thread.first_tid].flatMap((tid) => explanationsByTid.get(tid) ?? []);
  const likeness = (/** @type {Explanation} */ why) =>
    overlap(why, stretch) / Math.max(lengthOf(why), lengthOf(stretch), 1);
  const shown = overlap(stretch, WHOLE);
  const fitting = all.filter(
    (why) => overlap(why, stretch) > shown / 2 && (!why.finding || overlap(why, WHOLE) < 2 * shown),
  );
  return best(fitting, likeness);
}

/**
 * @param {Picked | null} pick
 * @returns {Explanation | null}
 */
function explanationOf(pick) {
  if (!pick) return null;
  if (pick.finding && !pick.occurrence)
    return explanations.find((why) => why.finding === pick.finding.number) ?? null;
  if (pick.request) return explanationsOfRequests.get(pick.request);
  const { owner, span, one } = pick;
  if (!owner || isCpu(owner) || span?.kind === "running" || span?.shares) return null;
  return one?.series === series.io ? null : explanationOfWait(owner, pick);
}
