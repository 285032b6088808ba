// Draws stacked bars over time, and the line of RSS, with uPlot.

import { colour, isNarrow } from "page/dom.js";
import { drawResident, highestResident } from "page/resident.js";
import { duration } from "page/units.js";

/** In CSS pixels: wide enough to cover a whole pixel of any screen, wherever it lies. */
const NARROWEST_BAR = 2;
/** In nanoseconds. uPlot's own include 2.5, whose ticks would need one more digit. */
const TIME_TICKS = Array.from({ length: 20 }, (_, power) => [1, 2, 5].map((digit) => digit * 10 ** power)).flat();

const axisWidth = () => (isNarrow() ? 56 : 68);
/** On a wide screen all charts end at the same place, so that their times line up. */
const rightMargin = (hasAxis) => (hasAxis || !isNarrow() ? axisWidth() : 14);

/** Splits the range into as many bars as can be seen. Each has a `first` step and an `end`. */
export function barsOf(range, width, hasRightAxis) {
  const room = width - axisWidth() - rightMargin(hasRightAxis);
  const count = Math.max(Math.min(range.length, Math.floor(room / NARROWEST_BAR)), 1);
  const edge = (index) => range.first + Math.floor((index * range.length) / count);
  return Array.from({ length: count }, (_, index) => ({ first: edge(index), end: edge(index + 1) }));
}

function drawMark(plot, { bar, value, text }) {
  const { ctx: context, bbox: box } = plot;
  const x = box.left + ((bar + 0.5) * box.width) / (plot.data[0].length - 1);
  const [y, unit] = [plot.valToPos(value, "y", true), devicePixelRatio];
  context.save();
  context.fillStyle = colour("text");
  context.fillRect(x - unit / 2, box.top - 14 * unit, unit, y - box.top + 14 * unit);
  context.beginPath();
  context.arc(x, y, 3 * unit, 0, 2 * Math.PI);
  context.fill();
  const onLeft = x > box.left + box.width / 2;
  Object.assign(context, { textAlign: onLeft ? "right" : "left", textBaseline: "middle" });
  context.fillText(text, x + (onLeft ? -6 : 6) * unit, box.top - 8 * unit);
  context.restore();
}

/**
 * Each of `layers`, lowest first, has a `colour` and `heights`, one for each of `bars`. `resident`
 * has the `readings` of RSS, and is `apart` if it has the right axis to itself.
 */
export function drawPlot(area, { range, bars, layers, resident, mark, height, formatAxis }) {
  const [start, length] = [range.first * range.step, range.length * range.step];
  const times = Array.from({ length: bars.length + 1 }, (_, index) => start + (index * length) / bars.length);
  let below = times.map(() => 0);
  const tops = layers.map(({ heights }) => {
    below = below.map((sum, index) => sum + heights[Math.min(index, bars.length - 1)]);
    return below;
  });
  const line = resident ? highestResident(resident.readings, range) : 0;
  const upTo = (highest) => ({ auto: false, range: [0, Math.max(highest, 10) * 1.04] });

  const axis = {
    stroke: colour("faint"),
    grid: { stroke: colour("grid"), width: 1 },
    ticks: { show: false },
    font: `12px ${getComputedStyle(area).fontFamily}`,
  };
  const timeLabels = (_plot, ticks, _axis, _space, apart) =>
    ticks.map((tick) => (tick === 0 ? "0" : duration(tick, apart)));
  const upright = { ...axis, size: axisWidth(), gap: 3, space: 26, values: (_plot, ticks) => ticks.map(formatAxis) };
  const right = resident?.apart ? [{ ...upright, scale: "apart", side: 1, grid: { show: false } }] : [];
  const paths = uPlot.paths.stepped({ align: 1 });
  const series = layers.map((layer) => ({ paths, points: { show: false }, fill: colour(layer.colour), width: 0 }));
  const drawOver = (plot) => {
    if (resident) drawResident(plot, resident, range, bars.length);
    if (mark) drawMark(plot, mark);
  };
  const options = {
    width: area.clientWidth,
    height,
    padding: [mark ? 18 : 8, resident?.apart ? 0 : rightMargin(false), 0, 0],
    legend: { show: false },
    cursor: { show: false },
    select: { show: false },
    scales: {
      x: { time: false, range: [start, start + length] },
      y: upTo(Math.max(...below, resident?.apart ? 0 : line)),
      apart: upTo(line),
    },
    axes: [{ ...axis, size: 26, space: 70, incrs: TIME_TICKS, values: timeLabels }, upright, ...right],
    // Higher layers come first, so that lower ones are painted over them. uPlot draws an axis only
    // for a scale that some series has, hence the last two.
    series: [{}, ...series.toReversed(), ...["y", "apart"].map((scale) => ({ scale, paths: () => null, width: 0 }))],
    hooks: { draw: [drawOver] },
  };
  const nothing = times.map(() => null);
  return new uPlot(options, [times, ...tops.toReversed(), nothing, nothing], area);
}
