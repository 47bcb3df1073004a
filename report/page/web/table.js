// Shows one table at a time.
"use strict";

const FIRST_ROWS = 25;
const MORE_ROWS = 200;
const COPIED_MS = 1500;

const shownTable = {
  /** @type {Table} */
  table: null,
  /** @type {Row[]} All of them, in order. */
  rows: [],
  /** @type {Column[]} */
  columns: [],
  limit: FIRST_ROWS,
};

/**
 * A search that names no thread may name some of the rows instead.
 * @param {Table} table
 */
function selectRows(table) {
  const scope = currentScope();
  if (view.search && selectedThreads().byFunction) {
    const wider = { ...scope, threads: /** @type {Set<Thread>} */ (null) };
    const texts = table.columns.filter(({ kind, title }) => kind === "text" && title);
    const rows = table
      .rows(wider)
      .filter((row) => texts.some(({ key }) => matchesSearch(row[key] ?? null)));
    if (rows.length) return { rows, scope: wider, isByText: true };
  }
  return { rows: table.rows(scope), scope, isByText: false };
}

function currentSort() {
  const asked = shownTable.columns.find(({ key }) => key === view.sort.replace("-", ""));
  const key = asked?.key ?? shownTable.table.sort;
  const kind = shownTable.columns.find((column) => column.key === key)?.kind ?? "id";
  const isReversed = Boolean(asked) && view.sort[0] === "-";
  return { key, isReversed, isAscending: CELL_KINDS[kind].isAmount === isReversed };
}

/** What is not known comes last, whichever the direction. */
function sortRows() {
  const { key, isAscending } = currentSort();
  const sign = isAscending ? 1 : -1;
  const keyed = shownTable.rows.map((row) => ({ row, value: row[key] ?? null }));
  keyed.sort(({ value: a }, { value: b }) =>
    a === null || b === null
      ? Number(a === null) - Number(b === null)
      : sign * (a > b ? 1 : a < b ? -1 : 0),
  );
  shownTable.rows = keyed.map(({ row }) => row);
}

/** @param {Column} column */
function headingCell({ key, title, kind }) {
  const sort = currentSort();
  const direction = sort.isAscending ? "ascending" : "descending";
  const onclick = () => {
    change({ sort: sort.key === key && !sort.isReversed ? `-${key}` : key });
    byId("table").querySelector("th[aria-sort] button").focus({ preventScroll: true });
  };
  return el(
    kind === "text" ? "th" : "th.number",
    { "aria-sort": sort.key === key ? direction : null },
    el("button", { onclick }, title),
  );
}

/**
 * @param {Column} column
 * @param {Row} row
 */
function tableCell({ key, kind, isLeast, isEstimate, pickOf, leads }, row) {
  const value = row[key] ?? null;
  const selector = kind === "text" ? "td" : "td.number";
  if (value === null) return el(selector, {}, muted("–"));
  const { show: showValue, isAmount } = CELL_KINDS[kind];
  const mark = isLeast?.(row)
    ? "≥ "
    : isAmount && value && (row.approximate || isEstimate?.(row))
      ? "≈ "
      : "";
  const text = key === "site" ? value.replaceAll(";", " ← ") : `${mark}${showValue(value)}`;
  const content = pickOf && (!leads || leads(row)) ? link(text, () => show(pickOf(row))) : text;
  return el(
    selector,
    { title: kind === "text" ? text : null },
    isAmount && !value ? muted(text) : content,
  );
}

/** On a narrow screen the sorted column comes second, where it can be seen. */
function visibleColumns() {
  const { columns, rows } = shownTable;
  const sorted = currentSort().key;
  const [first, ...rest] = columns.filter(
    ({ key, title, ifAny }) => title && (!ifAny || key === sorted || rows.some((row) => row[key])),
  );
  if (NARROW.matches) rest.sort((a, b) => Number(b.key === sorted) - Number(a.key === sorted));
  return [first, ...rest];
}

function describeEmptyTable() {
  const { classes } = shownTable.table;
  if (classes.length && !wasRecorded(...classes)) {
    const how = classes[0] === "request" ? "rec --request" : `rec's events ${classes.join(", ")}`;
    return `Not recorded: this table needs ${how}.`;
  }
  return isNarrowed(currentScope()) ? "None in the selection." : "None in this trace.";
}

function renderRows() {
  const { rows, limit } = shownTable;
  const columns = visibleColumns();
  const showMore = () => {
    shownTable.limit += MORE_ROWS;
    renderRows();
  };
  const body = rows.slice(0, limit).map((row) =>
    el(
      "tr",
      {},
      columns.map((one) => tableCell(one, row)),
    ),
  );

  byId("table-tools").hidden = !rows.length;
  if (!rows.length) return fill(byId("table"), el("p.empty", {}, describeEmptyTable()));
  fill(
    byId("table"),
    el("table", {}, el("thead", {}, el("tr", {}, columns.map(headingCell))), el("tbody", {}, body)),
    rows.length > limit && el("button", { onclick: showMore }, "Show more"),
  );
}

function renderTable() {
  const table = TABLES.find(({ id }) => id === view.table) ?? TABLES[0];
  const { rows, scope, isByText } = selectRows(table);
  const isLost = (/** @type {Column} */ { lostBy }) =>
    lostBy === "any" ? isNarrowed(scope) : lostBy && scope.stretch;
  const columns = table.columns.filter((column) => !isLost(column));
  const lost = table.columns.filter(isLost).map(({ title }) => title);

  Object.assign(shownTable, { table, rows, columns, limit: FIRST_ROWS });
  TABLES.forEach((one, i) => byId("tabs").children[i].setAttribute("aria-pressed", one === table));
  fill(
    byId("table-covers"),
    `${plural(rows.length, "row")}${isByText ? ` with “${view.search}”` : ""}. `,
    describeScope(
      scope,
      rows.some((row) => row.approximate),
    ),
    lost.length > 0 && ` Clear the selection for: ${lost.join(", ")}.`,
    table.remark && ` ${table.remark}`,
    table.leftOut > 0 && ` The page had no room for ${plural(table.leftOut, "lesser row")}.`,
    describeShortfalls(scope, table.classes, table.sampled),
  );
  sortRows();
  renderRows();
}

function startTables() {
  const tab = (/** @type {Table} */ { id, title }) =>
    el("button", { onclick: () => change({ table: id, sort: "" }) }, title);
  const csv = () => csvOf(shownTable.columns, shownTable.rows);

  fill(byId("tabs"), TABLES.map(tab));
  byId("save-csv").onclick = () => saveCsv(shownTable.table.id, csv());
  byId("copy-csv").onclick = () => {
    fill(byId("copy-csv"), copyCsv(csv()) ? "Copied" : "Could not copy");
    setTimeout(() => fill(byId("copy-csv"), "Copy CSV"), COPIED_MS);
  };
  NARROW.addEventListener("change", renderRows);
  watch([...SELECTION_KEYS, "table", "sort"], renderTable);
}
