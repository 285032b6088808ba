// A heat map for each named buffer: pages from left to right, phases from top to bottom.

import { byId, clamp, colour, element, onKeys, onThemeChange, onWidthChange, prepareCanvas, swatch } from "page/dom.js";
import { figures } from "page/figures.js";
import { bytes, count, duration, percent, plural } from "page/units.js";

const { phases, list, leftOut } = figures.buffers;
const ACCESSES = ["written", "read"];
const [LEFT, RIGHT, BOTTOM] = [150, 110, 20];
const DRAWN_AT_ONCE = 3;
const [ROW, TALLEST, NARROWEST] = [20, 480, 3];

/** How many pages of each of `columns` cells, `grain` pages wide from page `first`, the runs use. */
function addCoverage(cells, runs, { first, grain, columns }) {
  for (const [start, end, used] of runs) {
    const last = Math.min(Math.ceil((end - first) / grain), columns);
    for (let column = Math.max(Math.floor((start - first) / grain), 0); column < last; column++) {
      const from = first + column * grain;
      cells[column] += ((Math.min(end, from + grain) - Math.max(start, from)) * used) / (end - start);
    }
  }
}

class HeatMap {
  constructor(buffer) {
    Object.assign(this, { buffer, first: 0, length: buffer.pages, page: 0, row: 0 });
    this.uses = new Map(buffer.uses.map((use) => [use.phase, use]));
    this.canvas = element("canvas", { height: 20, tabIndex: 0, ariaLabel: `Heat map of ${buffer.name}` });
    this.outline = element("div", { className: "outline" });
    this.reading = element("output");
    this.whole = element("button", { type: "button", onclick: () => this.scale(Infinity) }, "Whole buffer");
    const facts = [`${bytes(buffer.size)} at ${buffer.address}`, plural(buffer.pages, "page")];
    if (buffer.incomplete) facts.push("incomplete: accesses may be missing");
    const title = [element("h3", {}, buffer.name), element("span", { className: "place" }, facts.join("; "))];
    const frame = element("div", { className: "heat" }, this.canvas, this.outline);
    this.node = element("article", {}, element("div", { className: "bar" }, ...title, this.whole), frame, this.reading);
    byId("heat-maps").append(this.node);

    this.canvas.addEventListener("mousemove", ({ offsetX, offsetY }) => {
      const column = clamp(Math.floor((offsetX - LEFT) / this.cellWidth), 0, this.columns - 1);
      this.point(this.first + column * this.grain, Math.floor(offsetY / this.rowHeight));
    });
    this.canvas.addEventListener("click", () => this.scale(1 / 4));
    onKeys(this.canvas, {
      ArrowLeft: () => this.point(this.page - this.grain, this.row),
      ArrowRight: () => this.point(this.page + this.grain, this.row),
      ArrowUp: () => this.point(this.page, this.row - 1),
      ArrowDown: () => this.point(this.page, this.row + 1),
      "+": () => this.scale(1 / 2),
      "=": () => this.scale(1 / 2),
      "-": () => this.scale(2),
      Escape: () => this.scale(Infinity),
    });
    this.drawWhenNear(byId("heat-maps").childElementCount <= DRAWN_AT_ONCE);
  }

  /** Maps far from the window wait, so that many large ones do not hold the page up. */
  drawWhenNear(always) {
    let [near, stale] = [always, true];
    const refresh = () => {
      stale = !near;
      if (near) this.draw();
    };
    const notice = (entries) => {
      near = always || entries.at(-1).isIntersecting;
      if (stale) refresh();
    };
    new IntersectionObserver(notice, { rootMargin: "100%" }).observe(this.node);
    onThemeChange(refresh);
    onWidthChange(this.node, refresh);
    byId("phase").addEventListener("change", refresh);
    refresh();
  }

  scale(factor) {
    const share = (this.page - this.first) / this.length;
    this.length = Math.min(Math.max(Math.round(this.length * factor), 16), this.buffer.pages);
    this.first = clamp(Math.round(this.page - share * this.length), 0, this.buffer.pages - this.length);
    this.draw();
  }

  /** A row has one phase, or several if there are more phases than lines of pixels. */
  layOut(width) {
    const { firstPhase, lastPhase } = this.buffer;
    const filter = byId("phase");
    const lived = Array.from({ length: lastPhase + 1 - firstPhase }, (_, index) => firstPhase + index);
    const shown = lived.filter((phase) => filter.selectedIndex === 0 || phases[phase].name === filter.value);
    const together = Math.ceil(shown.length / TALLEST);
    this.grain = Math.ceil(this.length / Math.max(Math.floor(width / NARROWEST), 1));
    this.columns = Math.ceil(this.length / this.grain);
    this.cellWidth = width / this.columns;
    this.rows = [];
    for (let index = 0; index < shown.length; index += together) {
      const row = { phases: shown.slice(index, index + together) };
      for (const access of ACCESSES) {
        row[access] = new Float64Array(this.columns);
        for (const phase of row.phases) addCoverage(row[access], this.uses.get(phase)?.[access] ?? [], this);
      }
      this.rows.push(row);
    }
    this.rowHeight = Math.min(ROW, Math.floor(TALLEST / this.rows.length));
  }

  pagesIn(column) {
    return Math.min(this.grain, this.buffer.pages - this.first - column * this.grain);
  }

  draw() {
    const width = this.node.clientWidth - LEFT - RIGHT;
    this.layOut(width);
    this.whole.hidden = this.length === this.buffer.pages;
    this.canvas.parentNode.hidden = this.rows.length === 0 || this.length === 0;
    if (this.canvas.parentNode.hidden) {
      this.reading.textContent = this.length === 0 ? "It has no pages." : "Not tracked in this phase.";
      return;
    }
    const height = this.rows.length * this.rowHeight;
    const context = prepareCanvas(this.canvas, LEFT + width + RIGHT, height + BOTTOM);
    const palette = Object.fromEntries([...ACCESSES, "grid", "faint"].map((name) => [name, colour(name)]));
    for (const [index, row] of this.rows.entries()) this.drawRow(context, palette, row, index);
    context.fillStyle = palette.faint;
    for (const [share, textAlign] of [
      [0, "left"],
      [0.25, "center"],
      [0.5, "center"],
      [0.75, "center"],
      [1, "right"],
    ]) {
      const column = Math.min(Math.floor(share * this.columns), this.columns - 1);
      const page = share === 1 ? this.first + this.length - 1 : this.first + column * this.grain;
      context.textAlign = textAlign;
      const x = textAlign === "center" ? (column + 0.5) * this.cellWidth : share * width;
      if (textAlign !== "center" || this.columns >= 8) context.fillText(`page ${count(page)}`, LEFT + x, height + 11);
    }
    this.point(this.page, this.row);
  }

  drawRow(context, palette, row, index) {
    const [y, height] = [index * this.rowHeight, this.rowHeight - (this.rowHeight > 5 ? 1 : 0)];
    const edge = (column) => Math.round(LEFT + column * this.cellWidth);
    for (let column = 0; column < this.columns; column++) {
      const [x, width] = [edge(column), edge(column + 1) - edge(column) - (this.cellWidth > 8 ? 1 : 0)];
      context.fillStyle = palette.grid;
      context.fillRect(x, y, width, height);
      const used = ACCESSES.filter((access) => row[access][column] > 0);
      for (const [part, access] of used.entries()) {
        // A single page among many must still show.
        context.globalAlpha = 0.3 + (0.7 * row[access][column]) / (this.pagesIn(column) * row.phases.length);
        context.fillStyle = palette[access];
        context.fillRect(x, y + (part * height) / used.length, width, height / used.length);
      }
      context.globalAlpha = 1;
    }
    if (index % Math.ceil(14 / this.rowHeight) !== 0) return;
    const { name } = phases[row.phases[0]];
    context.fillStyle = palette.faint;
    context.textAlign = "right";
    context.fillText(
      name.length > 20 ? `${name.slice(0, 19)}…` : name,
      LEFT - 8,
      y + Math.max(height / 2, 6),
      LEFT - 8,
    );
    if (!this.buffer.tracks.written || this.rowHeight < 14) return;
    const written = row.written.reduce((sum, pages) => sum + pages);
    const pages = Math.min(this.columns * this.grain, this.buffer.pages - this.first);
    context.fillText(`${percent(written, pages)} written`, edge(this.columns) + RIGHT, y + height / 2, RIGHT - 6);
  }

  point(page, rowIndex) {
    if (!this.rows) return;
    this.page = clamp(page, 0, this.buffer.pages - 1);
    this.row = clamp(rowIndex, 0, this.rows.length - 1);
    const first = clamp(this.first, this.page - this.length + 1, this.page);
    if (first !== this.first) {
      this.first = first;
      return this.draw();
    }
    const [row, column] = [this.rows[this.row], Math.floor((this.page - first) / this.grain)];
    const [left, top] = [LEFT + column * this.cellWidth, this.row * this.rowHeight];
    const edges = { left, top, width: this.cellWidth, height: this.rowHeight };
    for (const [name, value] of Object.entries(edges)) this.outline.style[name] = `${value}px`;

    const [start, pages] = [first + column * this.grain, this.pagesIn(column)];
    const where = pages === 1 ? `page ${count(start)}` : `pages ${count(start)} to ${count(start + pages - 1)}`;
    const uses = ACCESSES.map((access, index) =>
      this.buffer.tracks[access]
        ? `${count(row[access][column])} ${access}`
        : `${["writes", "reads"][index]} not tracked`,
    );
    const phase = phases[row.phases[0]];
    const more = row.phases.length > 1 ? ` and ${plural(row.phases.length - 1, "more phase")}` : "";
    this.reading.textContent = `${phase.name}${more}, from ${duration(phase.start)}, ${where}: ${uses.join(", ")}`;
  }
}

export function showBuffers() {
  if (list.length === 0) return;
  byId("buffers").hidden = false;
  byId("buffers-link").hidden = false;
  const names = [...new Set(phases.map(({ name }) => name))];
  byId("phase").append(new Option("All phases"), ...names.slice(0, 10000).map((name) => new Option(name, name)));
  for (const access of ACCESSES.filter((name) => list.some(({ tracks }) => tracks[name]))) {
    byId("buffer-key").append(swatch(access), ` ${access} `);
  }
  byId("buffer-key").append(swatch("grid"), " no use seen");
  for (const buffer of list) new HeatMap(buffer);
  if (leftOut > 0) {
    const text = `${plural(leftOut, "smaller buffer")} not shown. "tapmalloc export --format buffers" has them all.`;
    byId("heat-maps").append(element("p", { className: "place" }, text));
  }
}
