// The tables' rows. With nothing selected they are rep's own. For a selection, the same figures are
// summed from the series or the tracks, by the rules that rep has for its filters.
"use strict";

/**
 * Besides rep's keys, a row may have `approximate`, and `worst`, the case to show.
 * @typedef {(scope: Scope) => Row[]} RowMaker
 */

/** @param {string} name */
function storedRows(name) {
  return once(() => /** @type {Row[]} */ (unpack(data[name].rows)));
}

const stored = {
  latency: storedRows("latency_table"),
  work: storedRows("work_table"),
  locks: storedRows("locks_table"),
  io: storedRows("io_table"),
  waits: storedRows("waits_table"),
  requests: once(() => /** @type {Row[]} */ (unpack(data.request_names))),
};

/** @param {Scope} scope */
function isNarrowed({ stretch, threads }) {
  return Boolean(stretch || threads);
}

/**
 * @param {Tally} tally
 * @returns {Row}
 */
function figuresOf(tally) {
  const { count, total_ns, max_ns, unfinished, approximate, worst } = tally;
  const [p50_ns, p90_ns, p99_ns] = [500, 900, 990].map((perMille) => percentile(tally, perMille));
  const max_start_ns = worst?.start ?? null;
  return { count, total_ns, max_ns, max_start_ns, p50_ns, p90_ns, p99_ns, unfinished, approximate };
}

/**
 * A wait that outlasts the trace is in none of rep's figures, but can be the worst.
 * @param {Row} row
 * @param {Tally | undefined} tally
 * @returns {Row}
 */
function withWorst(row, tally) {
  const open = tally?.worstUnfinished;
  const isOpen = open?.ns > (row.max_ns ?? 0);
  const worst = isOpen ? open : (tally?.worst ?? null);
  return { ...row, worst, worst_ns: isOpen ? open.ns : row.max_ns, waited_ns: open?.ns ?? null };
}

/**
 * @param {Series} cases
 * @param {() => Row[]} repRows
 * @param {(subject: Row, thread?: Thread | null) => any} keyOf For a case, or for one of rep's rows.
 * @param {(tally: Tally) => Row} describe What else a narrowed row has.
 * @returns {RowMaker}
 */
function rowsOfSeries(cases, repRows, keyOf, describe) {
  return (scope) => {
    const tallies = cases.tally(scope, (one) => keyOf(one.subject, one.thread));
    if (!isNarrowed(scope)) return repRows().map((row) => withWorst(row, tallies.get(keyOf(row))));
    return [...tallies.values()].map((tally) =>
      withWorst({ ...figuresOf(tally), ...describe(tally) }, tally),
    );
  };
}

/**
 * @param {Owner} owner
 * @param {Stretch} stretch
 * @returns {Row}
 */
function timesOf({ track }, stretch) {
  const { ns, approximate } = track.times(stretch);
  const entries = track.kinds.map((kind, k) => [`${kind}_ns`, ns[k]]);
  return { ...Object.fromEntries(entries), lifetime_ns: sum(ns), approximate };
}

/** @type {RowMaker} */
function threadRows(scope) {
  const { stretch } = scope;
  if (!stretch) return threadsIn(scope);
  return threadsIn(scope)
    .filter((thread) => overlap(thread, stretch))
    .map((thread) => {
      const { index, tid, tgid, name, process, cgroup, priority, policy, throttled_ns } = thread;
      const row = {
        index,
        tid,
        tgid,
        name,
        process,
        cgroup,
        priority,
        policy,
        ...timesOf(thread, stretch),
      };
      return throttled_ns === null ? { ...row, throttled_ns } : row;
    });
}

/** @type {RowMaker} */
function latencyRows(scope) {
  const tallies = series.delays.tally(scope, (one) => one.thread);
  const repRows = new Map(stored.latency().map((row) => [row.index, row]));
  const rows = threadsIn(scope).map((thread) => {
    const tally = tallies.get(thread);
    const figures = scope.stretch ? null : repRows.get(thread.index);
    if (!figures && !tally) return null;
    const { index, tid, tgid, name, cgroup } = thread;
    const row = withWorst(
      { index, tid, tgid, name, cgroup, ...(figures ?? figuresOf(tally)) },
      tally,
    );
    // The series may have had no room for this thread, but rep's row says when its worst was.
    if (figures && !row.worst)
      row.delay = { start: figures.max_start_ns, end: figures.max_end_ns, thread };
    return row;
  });
  return rows.filter(Boolean);
}

/**
 * Threads select the CPUs where they ran. Of a summary, only the longest interval's is known.
 * @param {Scope} scope
 */
function cpusOf({ stretch, threads }) {
  if (!threads) return cpus;
  const used = new Set();
  for (const thread of threads)
    for (const span of thread.track.within(stretch ?? WHOLE))
      if (span.kind === "running" || span.shares?.[0]) used.add(span.who);
  return cpus.filter(({ cpu }) => used.has(cpu));
}

/** @type {RowMaker} */
function cpuRows(scope) {
  if (!scope.stretch) return cpusOf(scope);
  return cpusOf(scope).map((cpu) => {
    const row = timesOf(cpu, scope.stretch);
    const known = row.busy_ns + row.idle_ns;
    const unknown_ns = row.unknown_ns + row.offline_ns;
    return { ...row, cpu: cpu.cpu, unknown_ns, busy_share: known ? row.busy_ns / known : null };
  });
}

const workRows = rowsOfSeries(
  series.work,
  stored.work,
  (row) => `${row.class}\n${row.name}\n${row.cpu}`,
  ({ first, untimed }) => ({ ...first.subject, estimated_count: untimed }),
);

const lockRows = rowsOfSeries(
  series.locks,
  stored.locks,
  // Without stacks, names are all that tells locks apart.
  ({ type, caller, lock }) => `${type}\n${caller}\n${caller ? "" : lock}`,
  ({ first, worst, worstUnfinished }) => {
    const { type, caller, lock, owner, owner_inferred } = (worst ?? worstUnfinished ?? first)
      .subject;
    const holder = threadAt(owner);
    const held = { owner_tid: holder?.tid ?? null, owner_name: holder?.name ?? null };
    return { type, caller, lock, ...held, owner_inferred: holder ? owner_inferred : null };
  },
);

const ioRows = rowsOfSeries(
  series.io,
  stored.io,
  ({ device, op, cgroup, tgid }, thread) => [device, op, cgroup, tgid ?? thread?.tgid].join("\n"),
  ({ first: { subject, thread }, count, total_ns, extras: [bytes, queue_ns] }) => ({
    device: subject.device,
    op: subject.op,
    cgroup: subject.cgroup,
    tgid: thread?.tgid ?? null,
    name: thread?.process ?? thread?.name ?? null,
    bytes: Math.round(bytes),
    mean_queue_ns: Math.floor(queue_ns / count),
    mean_device_ns: Math.floor((total_ns - queue_ns) / count),
  }),
);

/** In rep's order, with the waits that hold work up first. */
const rankedWaits = once(() =>
  stored.waits().map((row, rank) => /** @type {Row} */ ({ ...row, object: row.OBJECT, rank })),
);
const waitsById = once(() => new Map(rankedWaits().map((row) => [row.id, row])));

const waitRows = rowsOfSeries(
  series.waits,
  rankedWaits,
  ({ id }) => (waitsById().has(id) ? id : null),
  ({ first, threads }) => {
    const { count, total_ns, max_ns, ...words } = waitsById().get(first.subject.id) ?? {
      name: "(others)",
    };
    return { ...words, threads: threads.size };
  },
);

const requestRows = rowsOfSeries(
  series.requests,
  stored.requests,
  ({ name }) => name,
  ({ first }) => ({ name: first.subject.name }),
);

/** @type {RowMaker} */
function slowRequestRows({ stretch, threads }) {
  const isOwn = (/** @type {SlowRequest} */ one) =>
    threads.has(findThread(one.tid, one.start)) || threads.has(findThread(one.end_tid, one.end));
  return slowestRequests.filter(
    (one) => touches(one, stretch ?? WHOLE) && (!threads || isOwn(one)),
  );
}

/**
 * A gap can hide any thread's events, so only time narrows these.
 * @type {RowMaker}
 */
function gapRows({ stretch }) {
  return gaps
    .filter((gap) => touches(gap, stretch ?? WHOLE))
    .map((gap) => ({
      ...gap,
      start_ns: gap.start,
      duration_ns: lengthOf(gap),
      classes: gap.classes.join(", "),
    }));
}
