// The histogram of sizes, as a table with bars.

import { barCell, byId, element, fillTable } from "page/dom.js";
import { figures, label, symbols } from "page/figures.js";
import { bytes, count, percent, powerOfTwo } from "page/units.js";

export function showSizes() {
  const classes = figures.sizes.slice(figures.sizes.findIndex(({ calls }) => calls > 0));
  const mostCalls = Math.max(...classes.map((entry) => entry.calls));
  const mostBytes = Math.max(...classes.map((entry) => entry.bytes));
  const rows = classes.map((entry) => {
    const share = element("span", { className: "place share" }, percent(entry.symbolCalls, entry.calls));
    return element(
      "tr",
      { className: entry.calls > 0 ? "" : "empty" },
      element("td", { className: "number" }, powerOfTwo(entry.power)),
      barCell(count(entry.calls), entry.calls / mostCalls, entry.temporary / mostCalls),
      element("td", { className: "number" }, count(entry.temporary)),
      barCell(bytes(entry.bytes), entry.bytes / mostBytes),
      element("td", {}, ...(entry.calls > 0 ? [share, " ", label(symbols[entry.symbol])] : [])),
    );
  });
  const columns = [
    ["Up to", "number"],
    ["Calls", "number wide"],
    ["Temporary", "number"],
    ["Allocated", "number wide"],
    ["Call site with most of the calls", ""],
  ];
  fillTable(byId("size-table"), columns, rows);
}
