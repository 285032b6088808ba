// The ways to weigh a stack, as they are called for a whole run, for a range of it and for two runs.

import { bytes, count, percent, signed } from "page/units.js";

/** In the order of a stack's costs. */
const MEASURES = [
  { id: "peak", title: "Peak", unit: bytes, meaning: "live at the peak" },
  { id: "leaked", title: "Leaked", unit: bytes, meaning: "live at the end" },
  { id: "allocated", title: "Allocated", unit: bytes, meaning: "allocated in all" },
  { id: "calls", title: "Calls", unit: count, meaning: "allocations" },
  { id: "temporary", title: "Temporary", unit: count, meaning: "temporary allocations" },
  { id: "lost", title: "Lost", unit: bytes, meaning: "lost, directly or not" },
];
const IN_A_RANGE = [
  { meaning: "live at the highest point" },
  { id: "grew", title: "Grew", meaning: "of growth", isSigned: true },
  { meaning: "allocated" },
];
export const [PEAK, GREW] = [0, 1];

/** `format` writes a cost. `width` is the room that a stack with that cost takes in the flame graph. */
export function measuresOf({ view, range }) {
  const compares = "oldCosts" in view;
  // Only a whole run has the last, and only if a scan found something lost.
  const [row] = range.isWhole ? [...view.costs.heap.slice(0, 1), ...(view.oldCosts?.heap.slice(0, 1) ?? [])] : [];
  return MEASURES.slice(0, row?.[1].length ?? -1).map((usual, index) => {
    const measure = { ...usual, index, compares, isSigned: compares, ...(range.isWhole ? {} : IN_A_RANGE[index]) };
    const format = measure.isSigned ? signed(measure.unit) : measure.unit;
    return { ...measure, format, width: compares ? Math.abs : (cost) => Math.max(cost, 0) };
  });
}

/** The index of the measure with this id, or -1. A leak is growth over the whole run. */
export const indexOfMeasure = (id) => (id === "grew" ? GREW : MEASURES.findIndex((measure) => measure.id === id));

/** Adds up rows: their `width`, their `net` cost, and what they cost in the `old` run. */
export function weigh(rows, measure) {
  const sum = { width: 0, net: 0, old: 0 };
  for (const row of rows) addWeight(sum, row, measure);
  return sum;
}

export function addWeight(sum, { costs, old }, { index, width }) {
  sum.width += width(costs[index]);
  sum.net += costs[index];
  sum.old += old?.[index] ?? 0;
}

/** A weight in words. Its share is of the width `whole`, if that is given. */
export function describeWeight({ width, net, old }, { unit, format, meaning, compares }, whole) {
  if (compares) return `${format(net)} ${meaning}, from ${unit(old)} to ${unit(old + net)}`;
  return `${unit(width)} ${meaning}${whole === undefined ? "" : ` (${percent(width, whole)})`}`;
}
