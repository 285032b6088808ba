// The parts of tables.

import { element } from "page/dom.js";
import { count, plural } from "page/units.js";

/** Its tooltip has the exact number. */
export function numberCell(value, format) {
  return element("td", { className: value ? "number" : "number empty", title: count(value) }, format(value));
}

/** A cell with a bar behind its text, which is full at `most`. `part` of it is drawn stronger. */
export function barCell(value, format, most, part = 0) {
  const cell = numberCell(value, format);
  cell.className = value < 0 ? "number meter less" : "number meter";
  cell.style.setProperty("--share", `${(100 * Math.abs(value)) / most || 0}%`);
  cell.style.setProperty("--part", `${(100 * part) / most || 0}%`);
  return cell;
}

/** On a narrow screen it gets a line to itself. */
export const nameCell = (...parts) => element("td", { className: "name-cell" }, ...parts);

/** `columns` are pairs of a title and a class. A table without rows is not shown. */
export function fillTable(table, columns, rows) {
  const titles = columns.map(([title, className]) => element("th", { className, scope: "col" }, title));
  table.replaceChildren(element("thead", {}, element("tr", {}, ...titles)), element("tbody", {}, ...rows));
  table.hidden = rows.length === 0;
}

/** Adds rows for the `first` few entries, and more with each press of the button. */
export function offerMore(table, button, entries, first, noun, rowOf) {
  let shown = 0;
  const extend = (limit) => {
    const rows = entries.slice(shown, limit).map(rowOf);
    table.tBodies[0].append(...rows);
    shown += rows.length;
    button.hidden = shown === entries.length;
    return rows;
  };
  extend(first);
  table.hidden = shown === 0;
  button.textContent = `Show more of ${plural(entries.length, noun)}`;
  button.onclick = () => {
    const [row] = extend(4 * shown);
    row.tabIndex = -1;
    row.focus();
  };
}
