// The histogram of sizes in the range of time, as a table with bars.

import { byId, element } from "page/dom.js";
import { bySite, total } from "page/stacks.js";
import { label } from "page/symbols.js";
import { barCell, fillTable, nameCell, numberCell } from "page/table.js";
import { bytes, count, percent, powerOfTwo, signed } from "page/units.js";

const [PEAK, GROWN, BYTES, CALLS, TEMPORARY] = [0, 1, 2, 3, 4];

export function showSizes({ view, range, stacks }) {
  const [live, liveTitle, liveFormat] = range.isWhole ? [PEAK, "Peak", bytes] : [GROWN, "Grew", signed(bytes)];
  const all = stacks.attach(view.sizes.costs(range)).filter(({ costs }) => costs[CALLS] || costs[live]);
  const byPower = [];
  for (const row of all) {
    byPower[row.kind] ??= [];
    byPower[row.kind].push(row);
  }
  const classes = byPower.flatMap((rows, power) => {
    return { power, rows, costs: [PEAK, GROWN, BYTES, CALLS, TEMPORARY].map((measure) => total(rows, measure)) };
  });
  const most = (measure) => Math.max(...classes.map(({ costs }) => costs[measure]));
  const rows = classes.map(({ power, rows, costs }) => {
    const [busiest] = bySite(rows).sort((left, right) => right.costs[CALLS] - left.costs[CALLS]);
    const share = () => element("span", { className: "place share" }, percent(busiest.costs[CALLS], costs[CALLS]));
    return element(
      "tr",
      {},
      element("td", { className: "number" }, powerOfTwo(power)),
      barCell(costs[CALLS], count, most(CALLS), costs[TEMPORARY]),
      numberCell(costs[TEMPORARY], count),
      barCell(costs[BYTES], bytes, most(BYTES)),
      numberCell(costs[live], liveFormat),
      nameCell(...(costs[CALLS] > 0 ? [share(), " ", label(busiest.symbol)] : [])),
    );
  });
  const columns = [
    ["Up to", "number"],
    ["Calls", "number wide"],
    ["Temporary", "number"],
    ["Allocated", "number wide"],
    [liveTitle, "number"],
    ["Call site with most of the calls", "name-cell"],
  ];
  fillTable(byId("size-table"), columns, rows);
  byId("size-range").textContent = rows.length > 0 ? range.words : `Nothing was allocated or freed${range.words}.`;
}
