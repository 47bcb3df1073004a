// A table as CSV, to copy or to save. Times are whole nanoseconds.
"use strict";

// What a spreadsheet would take for a formula, a number, a date or a truth value.
const NOT_TEXT = /^\s*([=+\-@]|[\d.][\d\s.,:/eE%+-]*$|(true|false)\s*$)/i;

/**
 * @param {any} value
 * @param {boolean} isText
 */
function csvField(value, isText) {
  if (value === null || value === undefined) return "";
  if (!isText) return String(Number.isFinite(value) && value % 1 ? value.toFixed(6) : value);
  return `"${NOT_TEXT.test(value) ? "'" : ""}${visible(value).replaceAll('"', '""')}"`;
}

/**
 * @param {Column[]} columns
 * @param {Row[]} rows
 */
function csvOf(columns, rows) {
  const kept = columns.filter((column) => !column.isOwn);
  const line = (/** @type {Row} */ row) => [
    ...kept.map(({ key, kind }) => csvField(row[key], kind === "text")),
    Boolean(row.approximate),
  ];
  const lines = [[...kept.map(({ key }) => key), "approximate"], ...rows.map(line)];
  return lines.map((fields) => `${fields.join(",")}\n`).join("");
}

/**
 * The mark at its start tells a spreadsheet that it is UTF-8.
 * @param {string} name
 * @param {string} csv
 */
function saveCsv(name, csv) {
  const href = URL.createObjectURL(new Blob(["\ufeff", csv], { type: "text/csv" }));
  el("a", { href, download: `${name}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * Unlike the clipboard's newer interface, this works wherever the page came from.
 * @param {string} csv
 */
function copyCsv(csv) {
  document.oncopy = (event) => {
    event.clipboardData.setData("text/plain", csv);
    event.preventDefault();
  };
  const isCopied = document.execCommand("copy");
  document.oncopy = null;
  return isCopied;
}
