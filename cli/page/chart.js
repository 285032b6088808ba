// Charts over time, drawn by uPlot. All of them share one range of time and one cursor.

import { byId, clamp, colour, element, onKeys, onThemeChange, onWidthChange, swatch } from "page/dom.js";
import { figures } from "page/figures.js";
import { bytes, duration } from "page/units.js";

const { step, heap } = figures.timeline;
const { peak, peakTime } = figures.summary;
const STEPS = heap.length;
const FEWEST_STEPS = 8;
const AXIS_WIDTH = 68;
const PEAK_STEP = clamp(Math.ceil(peakTime / step) - 1, 0, STEPS - 1);
const TIMES = Array.from({ length: STEPS + 1 }, (_, index) => index * step);

const charts = [];
/** In steps. Without a cursor, the legends tell of the peak. */
const view = { first: 0, length: STEPS, cursor: null };

function zoom(first, length) {
  view.length = clamp(Math.round(length), Math.min(FEWEST_STEPS, STEPS), STEPS);
  view.first = clamp(Math.round(first), 0, STEPS - view.length);
  byId("whole-run").disabled = view.length === STEPS;
  for (const chart of charts) chart.rescale();
}

function point(cursor) {
  view.cursor = cursor === null ? null : clamp(cursor, 0, STEPS - 1);
  for (const chart of charts) chart.tell();
}

const focusStep = () => view.cursor ?? clamp(PEAK_STEP, view.first, view.first + view.length - 1);

function scale(factor) {
  zoom(focusStep() - (focusStep() - view.first) * factor, view.length * factor);
}

function goTo(cursor) {
  const first = clamp(view.first, cursor - view.length + 1, cursor);
  if (first !== view.first) zoom(first, view.length);
  point(cursor);
}

const stride = (event) => Math.ceil(view.length / (event.shiftKey ? 10 : 100));
const showAll = () => zoom(0, STEPS);
byId("whole-run").addEventListener("click", showAll);

const KEYS = {
  ArrowLeft: (event) => goTo(focusStep() - stride(event)),
  ArrowRight: (event) => goTo(focusStep() + stride(event)),
  Home: () => goTo(0),
  End: () => goTo(STEPS - 1),
  p: () => goTo(PEAK_STEP),
  P: () => goTo(PEAK_STEP),
  "+": () => scale(0.5),
  "=": () => scale(0.5),
  "-": () => scale(2),
  Escape: showAll,
};

function markPeak(plot) {
  const { ctx: context, bbox: box } = plot;
  const [x, y] = [plot.valToPos(peakTime, "x", true), plot.valToPos(peak, "y", true)];
  if (x < box.left || x > box.left + box.width + 1) return;
  const unit = devicePixelRatio;
  context.save();
  context.fillStyle = colour("text");
  context.fillRect(x - unit / 2, box.top - 14 * unit, unit, y - box.top + 14 * unit);
  context.beginPath();
  context.arc(x, y, 3.5 * unit, 0, 2 * Math.PI);
  context.fill();
  const onLeft = x > box.left + box.width / 2;
  Object.assign(context, { textAlign: onLeft ? "right" : "left", textBaseline: "middle" });
  context.fillText(`peak ${bytes(peak)}`, x + (onLeft ? -6 : 6) * unit, box.top - 8 * unit);
  context.restore();
}

/**
 * Each of `series` has a `label`, a `colour` and a value for each step. Those with `line` are
 * drawn as lines, and the others are stacked. One that is `apart` has the right axis to itself.
 * `refine` may replace the values to suit the number of steps in view.
 */
export class Chart {
  constructor(container, options) {
    Object.assign(this, options);
    this.area = element("div", { className: "plot", tabIndex: 0, role: "group", ariaLabel: this.title });
    this.legend = element("div", { className: "legend" });
    this.time = element("output", { className: "moment" });
    this.legend.append(this.time, ...this.series.toReversed().map((series) => this.legendRow(series)));
    container.className = "chart";
    container.append(this.area, this.legend);

    this.plot = new uPlot(this.plotOptions(), this.data(), this.area);
    this.cursor = element("div", { className: "cursor" });
    const { over } = this.plot;
    over.append(this.cursor);
    over.addEventListener("mousemove", (event) => {
      point(Math.floor(this.plot.posToVal(event.clientX - over.getBoundingClientRect().left, "x") / step));
    });
    over.addEventListener("mouseleave", () => point(null));
    over.addEventListener("dblclick", showAll);
    onKeys(this.area, KEYS);
    onThemeChange(() => this.plot.redraw(true, true));
    onWidthChange(this.area, () => this.plot.setSize({ width: this.area.clientWidth, height: this.height }));
    charts.push(this);
    this.tell();
  }

  legendRow(series) {
    series.shown = true;
    series.reading = element("span", { className: "number" });
    const box = element("input", { type: "checkbox", checked: true });
    box.addEventListener("change", () => {
      series.shown = box.checked;
      this.rescale();
    });
    const mark = series.colour ? swatch(series.colour, series.line ? "swatch line" : "swatch") : "";
    return element("label", {}, box, mark, element("span", { className: "name" }, series.label), series.reading);
  }

  /** Higher layers come first, so that lower ones are painted over them; lines come last. */
  inPaintOrder(list) {
    const isLine = (_, index) => this.series[index].line;
    return [...list.filter((...entry) => !isLine(...entry)).reverse(), ...list.filter(isLine)];
  }

  data() {
    this.refine?.(view.length);
    let below = TIMES.map(() => 0);
    const columns = this.series.map(({ values, line, shown }) => {
      const own = TIMES.map((_, index) => (shown ? values[Math.min(index, STEPS - 1)] : null));
      if (line || !shown) return own;
      below = below.map((sum, index) => sum + own[index]);
      return below;
    });
    return [TIMES, ...this.inPaintOrder(columns)];
  }

  plotOptions() {
    const axis = {
      stroke: () => colour("faint"),
      grid: { stroke: () => colour("grid"), width: 1 },
      ticks: { show: false },
      font: `12px ${getComputedStyle(this.area).fontFamily}`,
    };
    const paths = uPlot.paths.stepped({ align: 1 });
    const series = this.series.map(({ colour: name, line, apart }) => {
      const paint = line ? { stroke: () => colour(name), width: 1.5 } : { fill: () => colour(name), width: 0 };
      return { paths, scale: apart ? "apart" : "y", points: { show: false }, ...paint };
    });
    const select = (plot) => {
      const { left, width } = plot.select;
      const [first, last] = [left, left + width].map((x) => plot.posToVal(x, "x") / step);
      plot.setSelect({ width: 0, height: 0 }, false);
      if (width > 3) zoom(first, last - first);
    };
    const times = (_plot, ticks, _axis, _space, apart) =>
      ticks.map((tick) => (tick === 0 ? "0" : duration(tick, apart)));
    const range = (_plot, _low, high) => [0, Math.max(high ?? 0, 10) * 1.04];
    const upright = { ...axis, size: AXIS_WIDTH, space: 26, values: (_plot, ticks) => ticks.map(this.formatAxis) };
    const right = { ...upright, scale: "apart", side: 1, grid: { show: false } };
    const hasRight = this.series.some(({ apart }) => apart);
    // All charts end at the same place, so that their times line up.
    const margin = (_plot, _side, sides) => (sides[1] ? 0 : AXIS_WIDTH);
    return {
      width: this.area.clientWidth,
      height: this.height,
      padding: [this.marksPeak ? 18 : 8, margin, 0, 0],
      legend: { show: false },
      cursor: {
        x: false,
        y: false,
        points: { show: false },
        drag: { setScale: false },
        bind: { dblclick: () => null },
      },
      scales: {
        x: { time: false, range: () => [TIMES[view.first], TIMES[view.first + view.length]] },
        y: { range },
        apart: { range },
      },
      axes: [{ ...axis, size: 26, space: 90, values: times }, upright, ...(hasRight ? [right] : [])],
      series: [{}, ...this.inPaintOrder(series)],
      hooks: { setSelect: [select], draw: this.marksPeak ? [markPeak] : [] },
    };
  }

  rescale() {
    this.plot.setData(this.data());
    this.tell();
  }

  tell() {
    const index = view.cursor ?? PEAK_STEP;
    const when = view.cursor === null ? `the peak, ${duration(peakTime)}` : duration(index * step, step);
    this.time.textContent = `${this.heading(index)} at ${when}`;
    for (const { reading, values } of this.series) reading.textContent = this.format(values[index]);
    const share = (index + 0.5 - view.first) / view.length;
    this.cursor.hidden = view.cursor === null || share < 0 || share > 1;
    this.cursor.style.left = `${100 * share}%`;
  }
}
