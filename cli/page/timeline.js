// What the charts over time show: memory, the rate of allocation, and mappings.

import { Chart } from "page/chart.js";
import { barCell, byId, element, fillTable } from "page/dom.js";
import { figures, label, symbols } from "page/figures.js";
import { bytes, compact, count, roundBytes } from "page/units.js";

const { timeline } = figures;
const IN_BYTES = { format: bytes, formatAxis: roundBytes };
/** A rate is taken over as many steps as make this many bars of the range in view. */
const BARS = 256;

/** A line goes on an axis of its own where it would flatten what is stacked, up to `stacked`. */
function residentLine(stacked) {
  const apart = Math.max(...timeline.resident) > 3 * stacked;
  return { label: apart ? "RSS (right axis)" : "RSS", colour: "text", values: timeline.resident, line: true, apart };
}

export function showMemory() {
  const series = timeline.layers.map(({ symbol, values }, index) => ({
    label: label(symbols[symbol]),
    colour: `layer-${index}`,
    values,
  }));
  const rest = timeline.heap.map((all, step) => series.reduce((left, { values }) => left - values[step], all));
  const others = [
    { label: "other call sites", colour: "rest", values: rest },
    { label: "device memory", colour: "device", values: timeline.device, line: true },
  ];
  series.push(...others.filter(({ values }) => values.some((value) => value > 0)));
  series.push(residentLine(Math.max(figures.summary.peak, figures.summary.devicePeak)));
  const heading = (step) => `Heap ${bytes(timeline.heap[step])}`;
  const title = "Heap and RSS over time";
  new Chart(byId("memory-chart"), { ...IN_BYTES, title, heading, series, height: 250, marksPeak: true });
}

/** From a running total. */
function rates(totals, width) {
  return totals.map((_, step) => {
    const first = step - (step % width);
    const last = Math.min(first + width, totals.length) - 1;
    return ((totals[last] - (totals[first - 1] ?? 0)) * 1e9) / ((last + 1 - first) * timeline.step);
  });
}

export function showRate() {
  const series = [
    { label: "temporary", colour: "meter-part" },
    { label: "others", colour: "meter" },
  ];
  const refine = (steps) => {
    const width = Math.ceil(steps / BARS);
    series[0].values = rates(timeline.temporary, width);
    // A block counts as temporary when it is freed, which may be a step later.
    series[1].values = rates(timeline.calls, width).map((all, step) => Math.max(all - series[0].values[step], 0));
  };
  const title = "Allocations a second";
  const formats = { format: compact, formatAxis: (value) => `${compact(value)}/s` };
  new Chart(byId("rate-chart"), { ...formats, title, heading: () => title, series, refine, height: 96 });
}

export function showMappings() {
  const series = [
    { label: "by the heap", colour: "layer-0", values: timeline.heapMapped },
    { label: "by the program", colour: "layer-1", values: timeline.programMapped },
    residentLine(Math.max(...timeline.heapMapped, ...timeline.programMapped)),
  ];
  const title = "Mappings over time";
  new Chart(byId("mapping-chart"), { ...IN_BYTES, title, heading: () => "Mapped", series, height: 190 });

  const { mappers } = figures;
  const rows = mappers.map((mapper) =>
    element(
      "tr",
      {},
      barCell(bytes(mapper.bytes), mapper.bytes / mappers[0].bytes),
      element("td", { className: "number" }, count(mapper.calls)),
      element("td", {}, mapper.heap ? "the heap" : "the program"),
      element("td", {}, label(symbols[mapper.symbol])),
    ),
  );
  const columns = [
    ["Mapped in all", "number wide"],
    ["Calls", "number"],
    ["By", "short"],
    ["Call site", ""],
  ];
  if (rows.length > 0) fillTable(byId("mappers"), columns, rows);
}
