// The list of findings.
"use strict";

/** @param {Finding} finding */
function findingButton(finding) {
  const times = finding.count > 1 && muted(`${showCount(finding.count)} times`);
  return el(
    "button.finding",
    { onclick: () => show(pickOfFinding(finding)) },
    el("span.badge", {}, String(finding.number)),
    el("span", {}, finding.text),
    el("span.number", {}, el("b", {}, showTime(finding.worst_ns)), times),
  );
}

/** @param {HTMLElement[]} buttons */
function markFinding(buttons) {
  const list = byId("findings");
  const button = buttons[findings.indexOf(view.pinned?.finding)];
  for (const each of buttons) each.setAttribute("aria-pressed", String(each === button));
  if (!button) return;
  const top = button.offsetTop - buttons[0].offsetTop;
  list.scrollTop = Math.min(
    Math.max(list.scrollTop, top + button.offsetHeight - list.clientHeight),
    top,
  );
}

function startFindings() {
  const buttons = findings.map(findingButton);
  const allClear = `Nothing unusual${data.trusted ? "" : " in what was recorded"}. ${data.scope}`;
  const more = `${showCount(data.unlisted_findings)} more are in ${data.program} summary.`;
  fill(
    byId("findings"),
    buttons.length ? buttons : el("p.empty", {}, allClear),
    data.unlisted_findings > 0 && el("p.empty", {}, more),
  );
  fill(
    byId("findings-count"),
    findings.length > 1 && String(findings.length + data.unlisted_findings),
  );
  watch(["pinned"], () => markFinding(buttons));
}
