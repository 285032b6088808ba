// The head of the page: what was run, and its totals or their change.

import { byId, element } from "page/dom.js";
import { figures } from "page/figures.js";
import { bytes, compact, count, duration, percent, plural, signed } from "page/units.js";

/** Each is a title, the key of its figure, how to write that, and a further line. */
function cardsOf(summary) {
  const suppressed = summary.suppressed > 0 ? `; ${bytes(summary.suppressed)} suppressed` : "";
  const rate = (summary.calls * 1e9) / Math.max(summary.runTime, 1);
  const several = summary.processes > 1;
  const workers = several ? plural(summary.processes, "process") : plural(summary.threads, "thread");
  return [
    ["Peak heap", "peak", bytes, `at ${duration(summary.peakTime)}`],
    ["Peak RSS", "peakResident", bytes, "with the recorder's own"],
    ["Leaked", "leaked", bytes, plural(summary.leakedBlocks, "block") + suppressed],
    ["Lost", "lost", bytes, `${plural(summary.lostBlocks ?? 0, "block")} with no pointer`],
    ["Lost indirectly", "indirect", bytes, `${plural(summary.indirectBlocks ?? 0, "block")} behind those`],
    ["Still reachable", "reachable", bytes, plural(summary.reachableBlocks ?? 0, "block")],
    ["Allocations", "calls", count, `${bytes(summary.allocated)}; ${compact(rate)} a second`],
    ["Temporary", "temporary", count, `${percent(summary.temporary, summary.calls)} of allocations`],
    ["Run time", "runTime", duration, `${workers}; ${compact(summary.events)} events`],
    ["Peak on devices", "devicePeak", bytes, `${bytes(summary.deviceLeaked)} leaked`],
  ];
}

function commandLine(lead, { command, process, processes }) {
  const more = processes > 1 ? ` and ${count(processes - 1)} more` : "";
  return element("div", {}, lead, element("code", {}, command.join(" ")), ` process ${process}${more}`);
}

export function showSummary({ summary, oldSummary: old }) {
  const program = summary.command[0]?.split("/").pop() || `process ${summary.process}`;
  document.title = `${program}: tapmalloc report`;
  byId("program").replaceChildren(program);
  const lines = old ? [commandLine("New: ", summary), commandLine("Old: ", old)] : [commandLine("", summary)];
  byId("command").replaceChildren(...lines);
  byId("notes").replaceChildren(...figures.notes.map((note) => element("li", {}, note)));

  // A run that was not scanned has no figures of lost blocks.
  const isKnown = (key) => key in summary && key in (old ?? summary);
  const applies = ([, key]) => (key === "devicePeak" ? summary[key] > 0 || old?.[key] > 0 : isKnown(key));
  const card = ([title, key, format, detail]) => {
    const value = summary[key] - (old?.[key] ?? 0);
    const figure = element("dd", { className: "figure" }, (old ? signed(format) : format)(value));
    if (format === bytes) figure.title = `${count(value)} bytes`;
    const below = old ? `from ${format(old[key])} to ${format(summary[key])}` : detail;
    return element("div", {}, element("dt", {}, title), figure, element("dd", {}, below));
  };
  byId("summary").replaceChildren(...cardsOf(summary).filter(applies).map(card));
}
