// The table of the call sites that mapped most in the range of time.

import { byId, element } from "page/dom.js";
import { bySite } from "page/stacks.js";
import { label } from "page/symbols.js";
import { barCell, fillTable, nameCell, numberCell } from "page/table.js";
import { bytes, count } from "page/units.js";

const ROWS = 12;
const [BYTES, CALLS] = [2, 3];

export function showMappers({ view, range, stacks }) {
  const all = stacks.attach(view.mapped.costs(range).filter(({ costs }) => costs[CALLS] > 0));
  const mappers = ["the program", "the heap"].flatMap((who, wanted) =>
    bySite(all.filter(({ kind }) => kind === wanted)).map((site) => ({ ...site, who })),
  );
  mappers.sort((left, right) => right.costs[BYTES] - left.costs[BYTES]);
  const rows = mappers.slice(0, ROWS).map(({ costs, who, symbol }) => {
    const figures = [barCell(costs[BYTES], bytes, mappers[0].costs[BYTES]), numberCell(costs[CALLS], count)];
    return element("tr", {}, ...figures, element("td", {}, who), nameCell(label(symbol)));
  });
  const columns = [
    ["Mapped in all", "number wide"],
    ["Calls", "number"],
    ["By", "short"],
    ["Call site", "name-cell"],
  ];
  fillTable(byId("mappers"), columns, rows);
  byId("mapping-range").textContent = range.words;
}
