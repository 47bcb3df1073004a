// Time by thread and stack, for the flame graphs.
"use strict";

/**
 * The place is null if the page had no room for it. An idle wait is a kernel thread's wait for
 * work, or a sleep that fills the trace.
 * @typedef {{ thread: Thread | null, kind: string, place: number | null, amount: number }} StackTime
 * @typedef {{ times: StackTime[], approximate: boolean }} StackTimes
 */

/**
 * @param {Case} one
 * @returns {StackTime}
 */
function wholeTimeOf({ thread, subject, ns, others }) {
  return {
    thread,
    kind: STATES[subject.kind] ?? "idle",
    place: subject.place,
    amount: ns + (others?.ns ?? 0),
  };
}

/**
 * A summary has no stacks, nor has a preemption that was not sampled. Their time is shared out as
 * that of all the thread's is, which is what its totals have beyond its other intervals.
 * @param {Thread} thread
 * @param {Stretch} stretch
 * @returns {StackTimes}
 */
function offCpuIn(thread, stretch) {
  const stateOf = (/** @type {string} */ kind) => (kind === "idle" ? "sleeping" : kind);
  const totals = (series.off_cpu.byThread().get(thread) ?? []).map(wholeTimeOf);
  const byPlace = groupBy(totals, ({ kind, place }) => `${stateOf(kind)} ${place}`);
  /** @type {StackTime[]} */
  const times = [];
  const summarised = STATES.map(() => 0);

  const hasSummaries =
    thread.track.times(stretch).approximate || estimatesIn(stretch, SAMPLED.preemptions).length > 0;
  for (const span of thread.track.within(hasSummaries ? WHOLE : stretch)) {
    const amount = overlap(span, stretch);
    span.shares?.forEach((share, k) => (summarised[k] += share * amount));
    const hasNoStacks = span.notes & NOTE.unsampled && hasSummaries;
    if (hasNoStacks) summarised[STATES.indexOf(span.kind)] += amount;
    if (hasNoStacks || span.shares || span.kind === "running" || span.kind === "unknown") continue;
    const place = span.notes & NOTE.leftOut ? null : span.place;
    const [total] = byPlace.get(`${span.kind} ${place}`) ?? byPlace.get(`${span.kind} null`) ?? [];
    if (total) total.amount = Math.max(total.amount - lengthOf(span), 0);
    if (amount) times.push({ thread, kind: total?.kind ?? span.kind, place, amount });
  }
  for (const [state, rest] of groupBy(totals, ({ kind }) => stateOf(kind))) {
    const scale = summarised[STATES.indexOf(state)] / sum(rest.map(({ amount }) => amount));
    if (scale > 0 && scale < Infinity)
      for (const time of rest) times.push({ ...time, amount: time.amount * scale });
  }
  return { times, approximate: summarised.some(Boolean) };
}

/**
 * Amounts are nanoseconds.
 * @param {Scope} scope
 * @returns {StackTimes}
 */
function offCpuTimes(scope) {
  if (scope.stretch) {
    const parts = threadsIn(scope).map((thread) => offCpuIn(thread, scope.stretch));
    return {
      times: parts.flatMap(({ times }) => times),
      approximate: parts.some((part) => part.approximate),
    };
  }
  const cases = series.off_cpu.cases();
  return {
    times: cases.filter(({ thread }) => scope.threads?.has(thread) ?? true).map(wholeTimeOf),
    approximate: Boolean(scope.threads) && cases.some((one) => one.hasLostThread),
  };
}

/**
 * Amounts are samples.
 * @param {Scope} scope
 * @returns {StackTimes}
 */
function onCpuTimes(scope) {
  const tallies = [
    ...series.samples.tally(scope, (one) => `${one.thread?.index} ${one.subject.place}`).values(),
  ];
  return {
    times: tallies.map(({ first, total_ns: amount }) => ({
      thread: first.thread,
      kind: "running",
      place: first.subject.place,
      amount,
    })),
    approximate: tallies.some((tally) => tally.approximate),
  };
}
