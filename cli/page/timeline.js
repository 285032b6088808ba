// What the charts over time show: the heap, device memory, the rate of allocation, and mappings.

import { Chart } from "page/chart.js";
import { byId } from "page/dom.js";
import { layersOf } from "page/layers.js";
import { highestResident } from "page/resident.js";
import { bytes, compact, roundBytes } from "page/units.js";

const IN_BYTES = { format: bytes, formatAxis: roundBytes };
const A_SECOND = { format: compact, formatAxis: (value) => `${compact(value)}/s` };

const charts = {};

export function setUpTimeline() {
  for (const [name, style] of Object.entries({
    memory: { ...IN_BYTES, title: "Heap and RSS over time", height: 250 },
    device: { ...IN_BYTES, title: "Device memory over time", height: 190 },
    rate: { ...A_SECOND, title: "Allocations a second", height: 96 },
    mapping: { ...IN_BYTES, title: "Mappings over time", height: 190 },
  })) {
    charts[name] = new Chart(byId(`${name}-chart`), style);
  }
  const zoom = (factor) => [charts.memory, charts.device, charts.mapping].find((chart) => chart.content)?.scale(factor);
  byId("zoom-in").addEventListener("click", () => zoom(0.5));
  byId("zoom-out").addEventListener("click", () => zoom(2));
}

/** A chart of live bytes, where a stretch of time counts as its highest moment, so that no spike is lost. */
function levels(name, ledger, range, series, readings) {
  const highestStep = (stretch) => ledger.highestStep(stretch);
  const [top, highest] = [highestStep(range), ledger.highest[highestStep(range)]];
  const word = range.isWhole ? "peak" : "highest";
  const heading = (step) =>
    step === null
      ? `${name} ${bytes(highest)} at its ${word}, ${range.time(top)}`
      : `${name} ${bytes(ledger.highest[step])} at ${range.time(step)}`;
  // RSS goes on an axis of its own where it would flatten what is stacked.
  const resident = readings?.length > 0 && { readings, apart: highestResident(readings, range) > 3 * highest };
  const read = (values, stretch) => values[highestStep(stretch)];
  return { range, series, read, heading, highestStep, resident, mark: `${word} ${bytes(highest)}` };
}

function rates({ calls, temporary }, range) {
  const series = [
    { id: "temporary", label: "temporary", colour: "meter-part", values: temporary },
    { id: "others", label: "others", colour: "meter", values: calls.map((all, step) => all - temporary[step]) },
  ];
  const read = (values, { first, end }) => {
    const sum = values.slice(first, end).reduce((left, right) => left + right, 0);
    // A block counts as temporary when it is freed, which may be a step later.
    return (Math.max(sum, 0) * 1e9) / ((end - first) * range.step);
  };
  const heading = (step) => `Allocations a second${step === null ? ", on average" : ` at ${range.time(step)}`}`;
  return { range, series, read, heading };
}

function mappedSeries(ledger, range) {
  const layerOf = ({ kind }) => 1 - kind;
  const [values, extents] = [ledger.levels(layerOf, 2), ledger.extents(layerOf, 2, range)];
  return ["by the heap", "by the program"].map((label, layer) => {
    const change = extents[layer].end - extents[layer].start;
    return { id: label, label, colour: `layer-${layer}`, values: values[layer], change };
  });
}

export function showTimeline({ view, range, stacks }) {
  const { heap, device, mapped, resident } = view;
  const show = (chart, ledger, content) => chart.show(ledger && !ledger.isEmpty ? content() : null);
  show(charts.memory, heap, () => levels("Heap", heap, range, layersOf(heap, stacks, range), resident));
  show(charts.device, device, () => levels("Device memory", device, range, layersOf(device, stacks, range)));
  show(charts.rate, heap, () => rates(heap, range));
  show(charts.mapping, mapped, () => levels("Mapped", mapped, range, mappedSeries(mapped, range), resident));
}
