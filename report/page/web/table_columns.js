// Which tables there are, and their columns.
"use strict";

/**
 * @typedef {object} Column
 * @property {string} key As in rep's JSON.
 * @property {string | null} title Null if it is only in CSV.
 * @property {keyof typeof CELL_KINDS} kind
 * @property {boolean} [ifAny] It is shown only if some row has a value.
 * @property {boolean} [isOwn] It is only on screen, not in CSV.
 * @property {"stretch" | "any"} [lostBy] The selection for which the page cannot sum it.
 * @property {(row: Row) => boolean} [isLeast] Whether the value is a lower bound.
 * @property {(row: Row) => any} [isEstimate] Whether the recorder left it to be estimated.
 * @property {(row: Row) => Picked | null} [pickOf] Where the cell leads.
 * @property {(row: Row) => any} [leads] Whether it does, if that is not always.
 *
 * @typedef {object} Table
 * @property {string} id The command of rep that gives it.
 * @property {string} title
 * @property {RowMaker} rows
 * @property {Column[]} columns
 * @property {string} sort
 * @property {string[]} classes The events that it needs one of.
 * @property {number} [sampled] What makes some of its figures estimates.
 * @property {number} [leftOut] Rows that the page had no room for.
 * @property {string} [remark]
 */

/** Amounts sort largest first, and can be approximate. */
const CELL_KINDS = {
  text: { show: String, isAmount: false },
  id: { show: String, isAmount: false },
  instant: { show: showInstant, isAmount: false },
  count: { show: showCount, isAmount: true },
  time: { show: showTime, isAmount: true },
  size: { show: showSize, isAmount: true },
  share: { show: showShare, isAmount: true },
};

/**
 * @param {string} key
 * @param {string | null} title
 * @param {Column["kind"]} kind
 * @param {Partial<Column>} more
 * @returns {Column}
 */
function column(key, title, kind, more = {}) {
  return { key, title, kind, ...more };
}

const IF_ANY = { ifAny: true };
/** @type {Partial<Column>} */
const WHOLE_TIME = { ifAny: true, lostBy: "stretch" };

const THREAD_COLUMNS = [
  column("name", "Thread", "text", { pickOf: (row) => pickOfOwner(threadAt(row.index)) }),
  column("tid", "TID", "id"),
  column("tgid", "PID", "id"),
];
const PROCESS_COLUMNS = [column("name", "Process", "text"), column("tgid", "PID", "id")];
const WORST_COLUMNS = [
  column("worst_ns", "Worst", "time", {
    isOwn: true,
    isLeast: (row) => row.worst?.subject.unfinished,
    leads: (row) => row.worst ?? row.delay,
    pickOf: (row) => (row.worst ? pickOfCase(row.worst) : pickOfDelay(row.delay)),
  }),
  column("max_ns", null, "time"),
];
const TIMED_WORST_COLUMNS = [...WORST_COLUMNS, column("max_start_ns", null, "instant")];
const P99_COLUMN = column("p99_ns", "99th percentile", "time");
const UNFINISHED_COLUMN = column("waited_ns", "Unfinished", "time", {
  ifAny: true,
  isLeast: () => true,
});
const SOFTIRQ_COLUMN = column("softirq_ns", "Softirq", "time", {
  ...WHOLE_TIME,
  isEstimate: () => estimatesIn(WHOLE, SAMPLED.softirqs).length,
});
const ONLY_FILTERED = data.is_filtered ? "Only what the filters of rep html chose is counted." : "";

/** @type {Table[]} */
const TABLES = [
  {
    id: "threads",
    title: "Threads",
    rows: threadRows,
    sampled: SAMPLED.softirqs,
    sort: "running_ns",
    classes: ["sched"],
    leftOut: data.threads_table.left_out,
    columns: [
      ...THREAD_COLUMNS,
      ...STATES.map((state) =>
        column(`${state}_ns`, capitalised(state), "time", { ifAny: state !== "running" }),
      ),
      column("voluntary_switches", "Voluntary", "count", WHOLE_TIME),
      column("involuntary_switches", "Involuntary", "count", WHOLE_TIME),
      column("migrations", "Migrations", "count", WHOLE_TIME),
      column("irq_ns", "IRQ", "time", WHOLE_TIME),
      SOFTIRQ_COLUMN,
      column("iowait_ns", "I/O wait", "time", WHOLE_TIME),
      column("priority", null, "id"),
      column("policy", null, "text"),
      column("cgroup", null, "text"),
    ],
  },
  {
    id: "latency",
    title: "Latency",
    rows: latencyRows,
    sort: "worst_ns",
    classes: ["sched"],
    leftOut: data.latency_table.left_out,
    columns: [
      ...THREAD_COLUMNS,
      column("count", "Waits", "count"),
      column("total_ns", "Total", "time"),
      column("p50_ns", "Median", "time"),
      P99_COLUMN,
      ...TIMED_WORST_COLUMNS,
      UNFINISHED_COLUMN,
    ],
  },
  {
    id: "waits",
    title: "Waits",
    rows: waitRows,
    sampled: SAMPLED.shortWaits,
    sort: "rank",
    classes: ["sched"],
    leftOut: data.waits_table.left_out,
    remark: `Waits that hold work up come first. ${ONLY_FILTERED}`,
    columns: [
      ...PROCESS_COLUMNS,
      column("role", "Role", "text"),
      column("share", "Share", "share", { lostBy: "any" }),
      column("total_ns", "Total", "time"),
      ...WORST_COLUMNS,
      column("count", "Waits", "count"),
      column("threads", "Threads", "count"),
      column("waker_name", "Woken by", "text"),
      column("waker_tgid", null, "id"),
      column("mechanism", "On", "text"),
      column("object", "Object", "text", IF_ANY),
      column("site", "In", "text", IF_ANY),
    ],
  },
  {
    id: "locks",
    title: "Locks",
    rows: lockRows,
    sort: "worst_ns",
    classes: ["lock"],
    leftOut: data.locks_table.left_out,
    remark: "These are the kernel's; a program's own are in Waits.",
    columns: [
      column("caller", "Caller", "text"),
      column("lock", "Lock", "text"),
      column("type", "Type", "text"),
      column("owner_name", "Held by", "text"),
      column("owner_tid", null, "id"),
      column("owner_inferred", null, "id"),
      column("count", "Waits", "count"),
      column("total_ns", "Total", "time"),
      column("p99_ns", null, "time"),
      ...TIMED_WORST_COLUMNS,
      column("unfinished", "Stuck", "count", IF_ANY),
      UNFINISHED_COLUMN,
    ],
  },
  {
    id: "cpus",
    title: "CPUs",
    rows: cpuRows,
    sampled: SAMPLED.softirqs,
    sort: "cpu",
    classes: ["sched"],
    columns: [
      column("cpu", "CPU", "id", { pickOf: (row) => pickOfOwner(cpusById.get(row.cpu)) }),
      column("busy_share", "Load", "share"),
      ...CPU_USES.map((use) => column(`${use}_ns`, capitalised(use), "time", IF_ANY)),
      column("irq_ns", "IRQ", "time", WHOLE_TIME),
      SOFTIRQ_COLUMN,
      column("steal_ns", "Steal", "time", WHOLE_TIME),
      column("queued_ns", "Queued", "time", WHOLE_TIME),
      column("switches", "Switches", "count", WHOLE_TIME),
    ],
  },
  {
    id: "kwork",
    title: "Kernel work",
    rows: workRows,
    sampled: SAMPLED.softirqs,
    sort: "total_ns",
    classes: ["irq", "softirq", "workqueue"],
    leftOut: data.work_table.left_out,
    columns: [
      column("name", "Name", "text"),
      column("class", "Class", "text"),
      column("cpu", "CPU", "id"),
      column("count", "Runs", "count"),
      column("estimated_count", "Only counted", "count", IF_ANY),
      column("total_ns", "Total", "time", { isEstimate: (row) => row.estimated_count }),
      P99_COLUMN,
      ...TIMED_WORST_COLUMNS,
    ],
  },
  {
    id: "io",
    title: "Disk I/O",
    rows: ioRows,
    sort: "bytes",
    classes: ["block"],
    leftOut: data.io_table.left_out,
    columns: [
      ...PROCESS_COLUMNS,
      column("device", "Device", "text"),
      column("op", "Operation", "text"),
      column("count", "Requests", "count"),
      column("bytes", "Bytes", "size"),
      column("mean_queue_ns", "Mean in queue", "time"),
      column("mean_device_ns", "Mean on device", "time"),
      ...WORST_COLUMNS,
      column("failed", "Failed", "count", { ifAny: true, lostBy: "any" }),
      column("cgroup", "Cgroup", "text", IF_ANY),
    ],
  },
  {
    id: "requests",
    title: "Requests",
    rows: requestRows,
    sort: "worst_ns",
    classes: ["request"],
    remark: ONLY_FILTERED,
    columns: [
      column("name", "Name", "text"),
      column("count", "Count", "count"),
      column("total_ns", null, "time"),
      column("p50_ns", "Median", "time"),
      column("p90_ns", "90th percentile", "time"),
      P99_COLUMN,
      ...WORST_COLUMNS,
      column("unfinished", "Unfinished", "count", IF_ANY),
      column("abandoned", "Abandoned", "count", { ifAny: true, lostBy: "any" }),
      column("lost", "End lost", "count", { ifAny: true, lostBy: "any" }),
    ],
  },
  slowestRequests.length > 0 && {
    id: "slowest",
    title: "Slowest requests",
    rows: slowRequestRows,
    sort: "duration_ns",
    classes: ["request"],
    leftOut: data.request_count - slowestRequests.length,
    remark: ONLY_FILTERED,
    columns: [
      column("name", "Name", "text"),
      column("number", "Number", "id"),
      column("id", "ID", "text", IF_ANY),
      column("tid", "TID", "id"),
      column("start_ns", "Start", "instant"),
      column("duration_ns", "Took", "time", {
        isLeast: (row) => !row.finished,
        pickOf: (row) => pickOfRequest(/** @type {SlowRequest} */ (row)),
      }),
      column("finished", null, "id"),
      column("text", "Main cause", "text"),
    ],
  },
  gaps.length > 0 && {
    id: "gaps",
    title: "Gaps",
    rows: gapRows,
    sort: "start_ns",
    classes: [],
    remark: "A gap can hide any thread's events.",
    columns: [
      column("start_ns", "Start", "instant", { pickOf: (row) => pickOfGap(gaps[row.index]) }),
      column("duration_ns", "Length", "time"),
      column("cpu", "CPU", "id"),
      column("kind", "Kind", "text"),
      column("classes", "Of", "text", IF_ANY),
      column("events", "Events", "count", IF_ANY),
      column("reason", "Reason", "text"),
    ],
  },
].filter(Boolean);
