// The head of the page: what was run, and its totals.

import { byId, element } from "page/dom.js";
import { figures } from "page/figures.js";
import { bytes, compact, count, duration, percent, plural } from "page/units.js";

export function showSummary() {
  const { summary } = figures;
  const program = summary.command[0]?.split("/").pop() || `process ${summary.process}`;
  document.title = `${program}: tapmalloc report`;
  byId("program").replaceChildren(program);
  byId("command").append(element("code", {}, summary.command.join(" ")), ` process ${summary.process}`);
  byId("notes").append(...summary.notes.map((note) => element("li", {}, note)));

  const suppressed = summary.suppressed > 0 ? `; ${bytes(summary.suppressed)} suppressed` : "";
  const cards = [
    ["Peak heap", bytes(summary.peak), `at ${duration(summary.peakTime)}`],
    ["Peak RSS", bytes(summary.peakResident), "with the recorder's own"],
    ["Leaked", bytes(summary.leaked), plural(summary.leakedBlocks, "block") + suppressed],
    ["Allocations", count(summary.calls), `${bytes(summary.allocated)}; ${compact(summary.rate)} a second`],
    ["Temporary", count(summary.temporary), `${percent(summary.temporary, summary.calls)} of allocations`],
    ["Run time", duration(summary.runTime), `${plural(summary.threads, "thread")}; ${compact(summary.events)} events`],
  ];
  if (summary.devicePeak > 0) {
    cards.push(["Peak on devices", bytes(summary.devicePeak), `${bytes(summary.deviceLeaked)} leaked`]);
  }
  for (const [title, value, detail] of cards) {
    const lines = [element("dd", { className: "figure" }, value), element("dd", {}, detail)];
    byId("summary").append(element("div", {}, element("dt", {}, title), ...lines));
  }
}
