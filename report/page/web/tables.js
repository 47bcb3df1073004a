// The sortable tables.
"use strict";

const FIRST_ROWS = 25;
const MORE_ROWS = 200;

const textColumn = (title, key) => ({ title, key, show: (row) => row[key], ascending: true });
const idColumn = (title, key) => ({
  title,
  key,
  show: (row) => String(row[key]),
  number: true,
  ascending: true,
});
const countColumn = (title, key) => ({
  title,
  key,
  show: (row) => showCount(row[key]),
  number: true,
});
const timeColumn = (title, key) => ({
  title,
  key,
  show: (row) => showTime(row[key]),
  number: true,
});

function ownerColumn(title, key) {
  const show = (owner) =>
    link(owner.name ?? owner.label, () => {
      change({ owner, span: null });
      byId("timeline").closest("section").scrollIntoView({ block: "nearest" });
    });
  return { title, key, show, ascending: true };
}

// The longest case, which a click shows in the timeline.
function worstColumn(ownerOf) {
  const show = (row) =>
    link(showTime(row.max_ns), () => goTo(ownerOf(row) ?? null, row.max_start_ns, row.max_end_ns));
  return { title: "Worst", key: "max_ns", show, number: true };
}

const statesColumn = {
  title: "States",
  key: "lifetime_ns",
  show: (thread) =>
    el(
      "div.mix",
      {},
      STATES.map((state) =>
        coloured("span", state, {
          width: `${(100 * thread[`${state}_ns`]) / (thread.lifetime_ns || 1)}%`,
        }),
      ),
    ),
};

function timeColumns(kinds) {
  return kinds.map((kind) => timeColumn(kind[0].toUpperCase() + kind.slice(1), `${kind}_ns`));
}

const TABLES = [
  {
    title: "Threads",
    rows: matchingThreads,
    sort: "running_ns",
    columns: [
      ownerColumn("Thread", "name"),
      idColumn("TID", "tid"),
      idColumn("TGID", "tgid"),
      statesColumn,
      ...timeColumns(STATES),
      countColumn("Voluntary", "voluntary_switches"),
      countColumn("Involuntary", "involuntary_switches"),
      countColumn("Migrations", "migrations"),
    ],
  },
  {
    title: "Latency",
    rows: () => matchingThreads().filter((thread) => thread.count),
    sort: "max_ns",
    columns: [
      ownerColumn("Thread", "name"),
      idColumn("TID", "tid"),
      textColumn("Cgroup", "cgroup"),
      countColumn("Waits", "count"),
      timeColumn("Total", "total_ns"),
      timeColumn("Median", "p50_ns"),
      timeColumn("99th percentile", "p99_ns"),
      worstColumn((thread) => thread),
    ],
  },
  {
    title: "CPUs",
    rows: () => trace.cpus,
    sort: "cpu",
    columns: [
      ownerColumn("CPU", "cpu"),
      ...timeColumns(CPU_USES),
      countColumn("Switches", "switches"),
    ],
  },
  {
    title: "Kernel work",
    rows: () => trace.work.filter((row) => matchesSearch(row.name)),
    sort: "total_ns",
    columns: [
      textColumn("Name", "name"),
      textColumn("Class", "class"),
      countColumn("Runs", "count"),
      timeColumn("Total", "total_ns"),
      worstColumn((row) => cpusById.get(row.cpu)),
    ],
  },
  {
    title: "Locks",
    rows: () => trace.locks.filter((row) => matchesSearch(row.name)),
    sort: "total_ns",
    columns: [
      textColumn("Caller", "name"),
      textColumn("Type", "class"),
      countColumn("Waits", "count"),
      timeColumn("Total", "total_ns"),
      worstColumn((row) => threadsByIndex.get(row.thread) ?? cpusById.get(row.cpu)),
    ],
  },
];

if (trace.requests.length) {
  TABLES.unshift({
    title: "Slowest requests",
    rows: () => trace.requests.filter((row) => matchesSearch(row.name)),
    sort: "max_ns",
    columns: [
      idColumn("Number", "number"),
      textColumn("Name", "name"),
      textColumn("ID", "id"),
      idColumn("TID", "tid"),
      { ...worstColumn((row) => findThread(row.tid, row.max_end_ns)), title: "Took" },
      textColumn("Main cause", "cause"),
    ],
  });
}

const shownTable = { table: TABLES[0], limit: FIRST_ROWS };

function isAscending(table) {
  return (
    Boolean(table.columns.find(({ key }) => key === table.sort).ascending) !==
    Boolean(table.reversed)
  );
}

// Nulls come last, whichever the direction.
function sortedRows(table) {
  const sign = isAscending(table) ? 1 : -1;
  return [...table.rows()].sort(({ [table.sort]: a }, { [table.sort]: b }) =>
    a === null || b === null ? (a === null) - (b === null) : sign * ((a > b) - (a < b)),
  );
}

function headingCell(table, column) {
  const sorted = table.sort === column.key;
  const direction = sorted ? (isAscending(table) ? "ascending" : "descending") : null;
  const onclick = () => {
    Object.assign(table, { sort: column.key, reversed: sorted && !table.reversed });
    renderTable();
    byId("table").querySelector("th[aria-sort] button").focus({ preventScroll: true });
  };
  return el(
    column.number ? "th.number" : "th",
    { "aria-sort": direction },
    el("button", { onclick }, column.title),
  );
}

function tableRow(table, row) {
  const cell = (column) => {
    const value = row[column.key];
    const content =
      value === null
        ? muted("–")
        : value === 0 && !column.ascending
          ? muted("0")
          : column.show(row);
    return el(
      column.number ? "td.number" : "td",
      { title: typeof value === "string" ? visible(value) : null },
      content,
    );
  };
  return el(row === view.owner ? "tr.picked" : "tr", {}, table.columns.map(cell));
}

function renderTable() {
  const { table, limit } = shownTable;
  const rows = sortedRows(table);
  const showMore = () => {
    shownTable.limit += MORE_ROWS;
    renderTable();
  };
  const unlisted =
    trace.unlisted_threads > 0 &&
    table.columns[0].title === "Thread" &&
    `; the ${showCount(trace.unlisted_threads)} least active threads are not in this page`;

  byId("tabs")
    .querySelectorAll("button")
    .forEach((tab, i) => tab.setAttribute("aria-pressed", TABLES[i] === table));
  fill(byId("table-note"), plural(rows.length, "row"), unlisted);
  fill(
    byId("table"),
    !rows.length
      ? el("p.empty", {}, view.search ? "Nothing matches." : "None in this trace.")
      : [
          el(
            "table",
            {},
            el(
              "thead",
              {},
              el(
                "tr",
                {},
                table.columns.map((column) => headingCell(table, column)),
              ),
            ),
            el(
              "tbody",
              {},
              rows.slice(0, limit).map((row) => tableRow(table, row)),
            ),
          ),
          rows.length > limit && el("button", { onclick: showMore }, "Show more"),
        ],
  );
}

function startTables() {
  fill(
    byId("tabs"),
    TABLES.map((table) => {
      const onclick = () => {
        Object.assign(shownTable, { table, limit: FIRST_ROWS });
        renderTable();
      };
      return el("button", { onclick }, table.title);
    }),
  );
  watch(["owner", "search"], renderTable);
}
