// The choice among a page's views, and the table of a run's processes.

import { choose } from "page/address.js";
import { byId, element } from "page/dom.js";
import { figures } from "page/figures.js";
import { barCell, fillTable, nameCell, numberCell, offerMore } from "page/table.js";
import { bytes, count, duration, plural } from "page/units.js";

const FIRST_ROWS = 8;

/** Each view has a clock and a tree of its own. */
const open = (id) => choose({ view: id === figures.views[0].id ? "" : id, from: "", to: "", zoom: "" });

export function setUpViews() {
  byId("view").hidden = figures.views.length === 1;
  byId("view").append(...figures.views.map(({ id, title }) => new Option(title, id)));
  byId("view").addEventListener("change", () => open(byId("view").value));
}

function lifetime({ start, end }, runTime) {
  const cell = element("td", { className: "number lifetime" }, duration(end - start));
  cell.title = `from ${duration(start)} to ${duration(end)}`;
  cell.style.setProperty("--start", `${(100 * start) / runTime}%`);
  cell.style.setProperty("--end", `${(100 * end) / runTime}%`);
  return cell;
}

function name({ view, command, id, file }) {
  const text = [element("span", { className: "place" }, `${id} `), command];
  if (!view) return element("span", { className: "command", title: `Too small for a view here: see ${file}` }, ...text);
  const onclick = () => {
    open(view);
    byId("view").focus();
    scrollTo(0, 0);
  };
  return element("button", { type: "button", className: "link command", title: command, onclick }, ...text);
}

export function showProcesses({ processes, summary }) {
  const { list, leftOut } = processes;
  const row = (process) =>
    element(
      "tr",
      {},
      barCell(process.peak, bytes, list[0].peak),
      numberCell(process.peakResident, bytes),
      numberCell(process.leaked, bytes),
      numberCell(process.calls, count),
      lifetime(process, summary.runTime),
      nameCell(name(process)),
    );
  const columns = [
    ["Peak heap", "number sorted"],
    ["Peak RSS", "number"],
    ["Leaked", "number"],
    ["Calls", "number"],
    ["Ran", "number wide"],
    ["Process", "name-cell"],
  ];
  fillTable(byId("process-table"), columns, []);
  offerMore(byId("process-table"), byId("more-processes"), list, FIRST_ROWS, "process", row);
  const without = list.length + leftOut - list.filter(({ view }) => view).length;
  const advice = `For the ${plural(without, "smallest process")}, run "tapmalloc report --process PID".`;
  byId("process-hint").textContent = `Choose one to see it alone. ${without > 0 ? advice : ""}`;
}
