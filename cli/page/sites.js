// The table of call sites under the flame graph. A row opens to the stacks that lead to it.

import { barCell, byId, element, fillTable } from "page/dom.js";
import { label, MEASURES } from "page/figures.js";
import { total } from "page/tree.js";
import { count, percent, plural } from "page/units.js";

const FIRST_ROWS = 12;
const FIRST_STACKS = 3;

function stackLists(stacks, shape, limit) {
  const { format, meaning } = MEASURES[shape.measure];
  const all = total(stacks, shape.measure);
  const heaviest = stacks.filter(({ costs }) => costs[shape.measure] > 0);
  heaviest.sort((left, right) => right.costs[shape.measure] - left.costs[shape.measure]);
  const lists = heaviest.slice(0, limit).map(({ frames, site, costs }) => {
    const value = costs[shape.measure];
    // The frame just inside the call site says what was called, such as `strdup`.
    const shown = frames.filter(
      (symbol, index) => shape.runtime || !symbol.runtime || site - index === 1 || site === index,
    );
    const items = shown.map((symbol) => element("li", { className: symbol.runtime ? "place" : "" }, label(symbol)));
    const heading = element("strong", {}, `${format(value)} ${meaning} (${percent(value, all)})`);
    return element("div", {}, heading, element("ol", {}, ...items));
  });
  const box = element("div", { className: "stack-lists" }, ...lists);
  if (heaviest.length > limit) {
    const more = element("button", { type: "button" }, plural(heaviest.length - limit, "more stack"));
    more.addEventListener("click", () => {
      const longer = stackLists(stacks, shape, limit * 3);
      box.replaceWith(longer);
      longer.querySelector("button")?.focus({ preventScroll: true });
    });
    box.append(more);
  }
  return box;
}

function siteRow({ symbol, stacks, costs }, shape, most) {
  const cells = MEASURES.map(({ format }, measure) =>
    measure === shape.measure
      ? barCell(format(costs[measure]), costs[measure] / most)
      : element("td", { className: costs[measure] > 0 ? "number" : "number empty" }, format(costs[measure])),
  );
  const opener = element("button", { type: "button", className: "opener", ariaExpanded: "false" }, label(symbol));
  const row = element("tr", {}, ...cells, element("td", {}, opener));
  opener.addEventListener("click", () => {
    const open = opener.ariaExpanded === "false";
    opener.ariaExpanded = String(open);
    if (!open) return row.nextSibling.remove();
    const cell = element("td", { colSpan: cells.length + 1 }, stackLists(stacks, shape, FIRST_STACKS));
    row.after(element("tr", { className: "opened" }, cell));
  });
  return row;
}

export function showSites(stacks, shape, limit = FIRST_ROWS) {
  const bySite = new Map();
  for (const stack of stacks) {
    const symbol = stack.frames[stack.site];
    if (!bySite.has(symbol.site)) bySite.set(symbol.site, { symbol, stacks: [], costs: MEASURES.map(() => 0) });
    const site = bySite.get(symbol.site);
    site.stacks.push(stack);
    for (let measure = 0; measure < MEASURES.length; measure++) site.costs[measure] += stack.costs[measure];
  }
  const value = (site) => site.costs[shape.measure];
  const sites = [...bySite.values()].filter(value).sort((left, right) => value(right) - value(left));
  const columns = MEASURES.map(({ title }, measure) => [title, measure === shape.measure ? "number sorted" : "number"]);
  const rows = sites.slice(0, limit).map((site) => siteRow(site, shape, value(sites[0])));
  fillTable(byId("sites"), [...columns, ["Call site", ""]], rows);

  const more = byId("more-sites");
  more.hidden = sites.length <= limit;
  more.textContent = `Show more of ${count(sites.length)} call sites`;
  more.onclick = () => showSites(stacks, shape, limit * 4);
}
