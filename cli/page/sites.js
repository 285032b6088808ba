// The table of call sites under the flame graph. A row opens to the stacks that lead to it.

import { allChosen, choose } from "page/address.js";
import { byId, element } from "page/dom.js";
import { describeWeight, weigh } from "page/measures.js";
import { bySite } from "page/stacks.js";
import { describe, LIGHTER, label, shortName } from "page/symbols.js";
import { barCell, fillTable, nameCell, numberCell, offerMore } from "page/table.js";
import { plural } from "page/units.js";

const FIRST_ROWS = 12;
const FIRST_STACKS = 3;

/** Greatest first, less those that come to nothing. Between two runs, a fall counts as much as a rise. */
function ranked(entries, { index, compares }) {
  const value = ({ costs }) => (compares ? Math.abs(costs[index]) : costs[index]);
  return entries.filter(value).sort((left, right) => value(right) - value(left));
}

function stackLists(stacks, shape, limit) {
  const { measure } = shape;
  const [all, heaviest] = [weigh(stacks, measure).width, ranked(stacks, measure)];
  const lists = heaviest.slice(0, limit).map((stack) => {
    const { frames, site } = stack;
    // The frame just inside the call site says what was called, such as `strdup`.
    const items = frames.flatMap((symbol, index) => {
      const isFaint = index !== site && (symbol.runtime || index < site);
      const isShown = shape.runtime || !isFaint || index === site - 1;
      return isShown ? [element("li", { className: isFaint ? "place" : "" }, label(symbol))] : [];
    });
    const weight = weigh([stack], measure);
    const shrank = weight.net < 0 && !measure.compares;
    const text = shrank ? `Shrank by ${measure.unit(-weight.net)}` : describeWeight(weight, measure, all);
    return element("div", {}, element("strong", {}, text), element("ol", { tabIndex: -1 }, ...items));
  });
  const box = element("div", { className: "stack-lists" }, ...lists);
  if (heaviest.length > limit) {
    const more = element("button", { type: "button" }, plural(heaviest.length - limit, "more stack"));
    more.addEventListener("click", () => {
      const longer = stackLists(stacks, shape, limit * 3);
      box.replaceWith(longer);
      longer.querySelectorAll("ol")[limit].focus({ preventScroll: true });
    });
    box.append(more);
  }
  return box;
}

function skipButton(symbol) {
  const onclick = () => {
    byId("flame").focus({ preventScroll: true });
    choose({ skip: [...new Set([...allChosen("skip"), symbol.name])] });
  };
  const title = `Skip ${shortName(symbol)} as a wrapper of malloc`;
  return element("button", { type: "button", className: "skip", title, onclick }, "Charge its callers");
}

function siteRow({ symbol, rows, costs }, shape, measures, most) {
  const cells = measures.map(({ format, index }) =>
    index === shape.measure.index ? barCell(costs[index], format, most) : numberCell(costs[index], format),
  );
  const opener = element("button", { type: "button", className: "opener", ariaExpanded: "false" }, label(symbol));
  const row = element("tr", {}, ...cells, nameCell(opener));
  opener.addEventListener("click", () => {
    const open = opener.ariaExpanded === "false";
    opener.ariaExpanded = String(open);
    if (!open) return row.nextSibling.remove();
    const actions = symbol === LIGHTER ? [] : [skipButton(symbol), element("span", {}, describe(symbol))];
    const parts = [element("div", { className: "bar" }, ...actions), stackLists(rows, shape, FIRST_STACKS)];
    row.after(element("tr", { className: "opened" }, element("td", { colSpan: cells.length + 1 }, ...parts)));
  });
  return row;
}

export function showSites(stacks, shape, measures) {
  const { index, isSigned } = shape.measure;
  const sites = ranked(bySite(stacks), shape.measure);
  const most = sites.reduce((greatest, { costs }) => Math.max(greatest, Math.abs(costs[index])), 0);
  const columns = measures.map((it) => [it.title, it.index === index ? "number sorted" : "number"]);
  const table = byId("sites");
  table.classList.toggle("signed", isSigned);
  fillTable(table, [...columns, ["Call site", "name-cell"]], []);
  offerMore(table, byId("more-sites"), sites, FIRST_ROWS, "call site", (site) => siteRow(site, shape, measures, most));
}
