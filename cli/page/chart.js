// A chart over time with its legend, and what mouse, touch and keys do on it. All charts share one cursor.

import { clamp, element, onKeys, onThemeChange, onWidthChange, swatch } from "page/dom.js";
import { barsOf, drawPlot } from "page/plot.js";
import { showAll } from "page/range.js";
import { residentAt } from "page/resident.js";
import { bytes, signed } from "page/units.js";

/** A pointer that moves less than this many pixels has clicked. */
const SHORTEST_DRAG = 6;

const charts = [];
/** A step, or null. */
let cursor = null;

function point(step) {
  cursor = step;
  for (const chart of charts) chart.tell();
}

export class Chart {
  /** `style` has the `title`, the `height`, and how to `format` a reading and a tick (`formatAxis`). */
  constructor(container, style) {
    Object.assign(this, { container, style, hiddenIds: new Set() });
    this.area = element("div", { className: "plot", tabIndex: 0, role: "group", ariaLabel: style.title });
    this.area.style.height = `${style.height}px`;
    this.legend = element("div", { className: "legend" });
    this.moment = element("output", { className: "moment" });
    this.cursor = element("div", { className: "cursor" });
    this.selection = element("div", { className: "selection", hidden: true });
    container.className = "chart";
    container.append(this.area, this.legend);
    this.listenToPointer();
    this.listenToKeys();
    onThemeChange(() => this.draw());
    onWidthChange(this.area, () => this.draw());
    charts.push(this);
  }

  /**
   * `content` is null, or has:
   * - the `range`, and the `series`, lowest first: each an `id`, a `label`, a `colour`, `values` by step
   *   and perhaps a `change` over the range;
   * - `read(values, stretch)`, what a series comes to in some steps, and `heading(step)`, where the
   *   step is null for the range as a whole;
   * - perhaps `highestStep(stretch)`, the text of a `mark` for that of the range, and `resident`.
   */
  show(content) {
    this.content = content;
    this.container.hidden = !content;
    if (!content) return;
    const { range, series, resident } = content;
    if (cursor < range.first || cursor >= range.end) cursor = null;
    const title = "Dotted where RSS was not read";
    const line = { id: "RSS", label: resident?.apart ? "RSS (right axis)" : "RSS", colour: "text", title };
    this.entries = resident ? [...series, line] : series;
    const heading = [this.moment, range.isWhole || !content.highestStep ? "" : element("span", {}, "grew by")];
    const rows = this.entries.toReversed().map((entry) => this.legendRow(entry));
    this.legend.replaceChildren(element("div", { className: "heading" }, ...heading), ...rows);
    this.draw();
  }

  legendRow(entry) {
    entry.reading = element("span", { className: "number" });
    const box = element("input", { type: "checkbox", checked: !this.hiddenIds.has(entry.id) });
    box.addEventListener("change", () => {
      this.hiddenIds[box.checked ? "delete" : "add"](entry.id);
      this.draw();
    });
    const { range, highestStep } = this.content;
    const change = entry.change ? signed(bytes)(entry.change) : "";
    const parts = [
      swatch(entry.colour, entry.values ? "swatch" : "swatch line"),
      element("span", { className: "name" }, element("bdi", { dir: "ltr" }, entry.label)),
      entry.reading,
      range.isWhole || !highestStep ? "" : element("span", { className: "number change" }, change),
    ];
    return element("label", { title: entry.title ?? "" }, box, ...parts);
  }

  draw() {
    if (!this.content || this.area.clientWidth === 0) return;
    const { range, series, read, highestStep } = this.content;
    const resident = this.hiddenIds.has("RSS") ? null : this.content.resident;
    const bars = barsOf(range, this.area.clientWidth, resident?.apart);
    const shown = series.filter(({ id }) => !this.hiddenIds.has(id));
    const layers = shown.map(({ colour, values }) => ({ colour, heights: bars.map((bar) => read(values, bar)) }));
    let mark = null;
    if (this.content.mark && shown.length === series.length) {
      const bar = bars.findIndex(({ end }) => end > highestStep(range));
      mark = { bar, value: layers.reduce((sum, { heights }) => sum + heights[bar], 0), text: this.content.mark };
    }
    this.bars = bars;
    this.plot?.destroy();
    this.plot = drawPlot(this.area, { ...this.style, range, bars, layers, resident, mark });
    this.plot.over.append(this.cursor, this.selection);
    this.tell();
  }

  /** Without a cursor, the legend tells of the range. */
  tell() {
    if (!this.content || !this.bars) return;
    const { range, read, heading, highestStep, resident } = this.content;
    const step = cursor >= range.first && cursor < range.end ? cursor : null;
    // A level is read at one step, and a rate over the whole bar.
    const around = highestStep ? { first: step, end: step + 1 } : this.bars.find(({ end }) => end > step);
    const stretch = step === null ? range : around;
    this.moment.textContent = heading(step);
    for (const { reading, values } of this.entries) {
      const value = values ? read(values, stretch) : residentAt(resident.readings, highestStep(stretch));
      reading.textContent = value === null ? "not read" : this.style.format(value);
    }
    this.cursor.hidden = step === null;
    this.cursor.style.left = `${(100 * (step + 0.5 - range.first)) / range.length}%`;
  }

  /** The step that zooming keeps in place. */
  get focusStep() {
    const { range, highestStep } = this.content;
    return cursor ?? highestStep?.(range) ?? range.first + Math.floor(range.length / 2);
  }

  scale(factor) {
    this.content.range.scale(factor, this.focusStep + 0.5, "keys");
  }

  listenToPointer() {
    let pressed = null;
    const shareOf = (x) => {
      const { left, width } = this.plot.over.getBoundingClientRect();
      return clamp((x - left) / width, 0, 1);
    };
    const dragged = ({ clientX }) =>
      pressed !== null && Math.abs(clientX - pressed) >= SHORTEST_DRAG
        ? [Math.min(pressed, clientX), Math.max(pressed, clientX)].map(shareOf)
        : null;
    const move = (event) => {
      // A bar is drawn at its highest step, so that is the one to read.
      const bar = this.bars[Math.min(Math.floor(shareOf(event.clientX) * this.bars.length), this.bars.length - 1)];
      point(this.content.highestStep?.(bar) ?? bar.first);
      const [left, right] = dragged(event) ?? [0, 0];
      this.selection.hidden = left === right;
      Object.assign(this.selection.style, { left: `${100 * left}%`, width: `${100 * (right - left)}%` });
    };
    const release = () => {
      pressed = null;
      this.selection.hidden = true;
    };
    const actions = {
      pointerdown: (event) => {
        if (event.button !== 0 || !event.isPrimary) return;
        pressed = event.clientX;
        this.area.setPointerCapture(event.pointerId);
        move(event);
      },
      pointermove: move,
      pointerup: (event) => {
        const [left, right] = dragged(event) ?? [0, 0];
        release();
        if (left === right) return;
        const { range } = this.content;
        point(null);
        range.zoom(range.first + left * range.length, (right - left) * range.length);
      },
      pointercancel: release,
      // A finger leaves when it is lifted, and its reading should stay.
      pointerleave: (event) => event.pointerType === "touch" || point(null),
      dblclick: showAll,
    };
    for (const [type, action] of Object.entries(actions)) this.area.addEventListener(type, action);
  }

  listenToKeys() {
    const goTo = (wanted) => {
      const { range } = this.content;
      point(clamp(wanted, 0, range.steps - 1));
      const first = clamp(range.first, cursor - range.length + 1, cursor);
      if (first !== range.first) range.zoom(first, range.length, "keys");
    };
    const stride = (event) => Math.ceil(this.content.range.length / (event.shiftKey ? 10 : 100));
    const toPeak = () => goTo(this.content.highestStep?.(this.content.range) ?? this.focusStep);
    onKeys(this.area, {
      ArrowLeft: (event) => goTo(this.focusStep - stride(event)),
      ArrowRight: (event) => goTo(this.focusStep + stride(event)),
      Home: () => goTo(this.content.range.first),
      End: () => goTo(this.content.range.end - 1),
      p: toPeak,
      P: toPeak,
      "+": () => this.scale(0.5),
      "=": () => this.scale(0.5),
      "-": () => this.scale(2),
      Escape: showAll,
    });
  }
}
