// The heat map of one named buffer: pages from left to right, phases from top to bottom.
//
// A first or last page that also holds other memory is shared: its use may be a neighbour's.

import { clamp, coloursOf, element, isNarrow, onKeys, prepareCanvas } from "page/dom.js";
import { bytes, count, duration, percent, plural } from "page/units.js";

export const ACCESSES = ["written", "read"];
const [LEFT, RIGHT, BOTTOM] = [150, 190, 20];
/** On a narrow screen, the labels of a few rows stand above them, and those of many in a small margin. */
const [ABOVE, NARROW_LEFT] = [18, 76];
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

export class HeatMap {
  constructor(buffer, phases) {
    // `phaseName` limits it to the phases of that name, unless it is empty.
    Object.assign(this, { buffer, phases, phaseName: "", first: 0, length: buffer.pages, page: 0, row: 0 });
    this.uses = new Map(buffer.uses.map((use) => [use.phase, use]));
    const [ownFirst, ownEnd] = buffer.ownPages;
    const isShared = (page) => buffer.pages > 0 && (page < ownFirst || page >= ownEnd);
    this.sharedPages = [...new Set([0, buffer.pages - 1])].filter(isShared);
    this.canvas = element("canvas", { height: 20, tabIndex: 0, ariaLabel: `Heat map of ${buffer.name}` });
    this.outline = element("div", { className: "outline" });
    this.reading = element("output");
    this.whole = element("button", { type: "button", onclick: () => this.scale(Infinity) }, "Whole buffer");
    const facts = [`${bytes(buffer.size)} at ${buffer.address}`, plural(buffer.pages, "page")];
    if (this.sharedPages.length > 0) facts.push(`${count(this.sharedPages.length)} shared with other memory`);
    if (buffer.incomplete) facts.push("incomplete: accesses may be missing");
    const title = [element("h3", {}, buffer.name), element("span", { className: "place" }, facts.join("; "))];
    const frame = element("div", { className: "heat" }, this.canvas, this.outline);
    this.node = element("article", {}, element("div", { className: "bar" }, ...title, this.whole), frame, this.reading);

    const pointAt = ({ offsetX, offsetY }) => {
      const column = clamp(Math.floor((offsetX - this.left) / this.cellWidth), 0, this.columns - 1);
      this.point(this.first + column * this.grain, Math.floor(offsetY / this.rowHeight));
    };
    this.canvas.addEventListener("mousemove", pointAt);
    this.canvas.addEventListener("click", (event) => {
      pointAt(event);
      this.scale(1 / 4);
    });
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
  }

  scale(factor) {
    const share = (this.page - this.first) / this.length;
    this.length = Math.min(Math.max(Math.round(this.length * factor), 16), this.buffer.pages);
    this.first = clamp(Math.round(this.page - share * this.length), 0, this.buffer.pages - this.length);
    this.draw();
  }

  /** A row has one phase, or several if there are more phases than lines of pixels. */
  layOut() {
    const { firstPhase, lastPhase } = this.buffer;
    const lived = Array.from({ length: lastPhase + 1 - firstPhase }, (_, index) => firstPhase + index);
    const shown = lived.filter((phase) => !this.phaseName || this.phases[phase].name === this.phaseName);
    this.above = isNarrow() && shown.length * (ROW + ABOVE) <= TALLEST ? ABOVE : 0;
    [this.left, this.right] = isNarrow() ? [this.above ? 0 : NARROW_LEFT, 0] : [LEFT, RIGHT];
    const width = this.node.clientWidth - this.left - this.right;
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
    this.rowHeight = this.above + Math.min(ROW, Math.floor(TALLEST / this.rows.length));
  }

  pagesIn(column) {
    return Math.min(this.grain, this.buffer.pages - this.first - column * this.grain);
  }

  draw() {
    this.layOut();
    const width = this.columns * this.cellWidth;
    const isWhole = this.length === this.buffer.pages;
    // The button is about to go, and would take the focus with it.
    if (isWhole && document.activeElement === this.whole) this.canvas.focus();
    this.whole.hidden = isWhole;
    this.canvas.parentNode.hidden = this.rows.length === 0 || this.length === 0;
    if (this.canvas.parentNode.hidden) {
      this.reading.textContent = this.length === 0 ? "It has no pages." : "Not tracked in this phase.";
      return;
    }
    const height = this.rows.length * this.rowHeight;
    const context = prepareCanvas(this.canvas, this.node.clientWidth, height + BOTTOM);
    const palette = coloursOf([...ACCESSES, "grid", "faint", "shared"]);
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
      const fits = textAlign !== "center" || (this.columns >= 8 && width > 480);
      if (fits) context.fillText(`page ${count(page)}`, this.left + x, height + 11);
    }
    this.point(this.page, this.row);
  }

  drawRow(context, palette, row, index) {
    const y = index * this.rowHeight + this.above;
    const height = this.rowHeight - this.above - (this.rowHeight > 5 ? 1 : 0);
    const edge = (column) => Math.round(this.left + column * this.cellWidth);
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
    this.hatchShared(context, palette, y, height);
    this.labelRow(context, palette, row, index);
  }

  /** Where a cell has other pages too, only a strip at its edge is hatched. */
  hatchShared(context, palette, y, height) {
    for (const page of this.sharedPages) {
      const column = Math.floor((page - this.first) / this.grain);
      if (column < 0 || column >= this.columns) continue;
      const width = this.pagesIn(column) === 1 ? this.cellWidth : NARROWEST;
      const x = this.left + column * this.cellWidth + (page === 0 ? 0 : this.cellWidth - width);
      context.save();
      context.beginPath();
      context.rect(x, y, width, height);
      context.clip();
      context.beginPath();
      for (let start = x - height; start < x + width; start += 6) {
        context.moveTo(start, y + height);
        context.lineTo(start + height, y);
      }
      context.strokeStyle = palette.shared;
      context.stroke();
      context.restore();
    }
  }

  labelRow(context, palette, row, index) {
    if (index % Math.ceil(14 / this.rowHeight) !== 0) return;
    const y = index * this.rowHeight + (this.above ? this.above / 2 + 2 : Math.max(this.rowHeight / 2, 6));
    const { name } = this.phases[row.phases[0]];
    const most = Math.floor((this.above ? 140 : this.left) / 7.5);
    const shortened = name.length > most ? `${name.slice(0, most / 3)}…${name.slice((-2 * most) / 3)}` : name;
    context.fillStyle = palette.faint;
    context.textAlign = this.above ? "left" : "right";
    context.fillText(shortened, this.above ? 0 : this.left - 8, y, this.above ? 140 : this.left - 8);
    context.textAlign = "right";
    const fits = this.above || (this.right > 0 && this.rowHeight >= 14);
    if (fits) context.fillText(this.sumUp(row), this.node.clientWidth, y, RIGHT - 6);
  }

  /** The shares of the buffer's own pages in view that a row's phases used, on average. */
  sumUp(row) {
    const [ownFirst, ownEnd] = this.buffer.ownPages;
    const end = this.first + this.columns * this.grain;
    const pages = Math.min(end, ownEnd) - Math.max(this.first, ownFirst);
    if (pages <= 0) return "shared pages only";
    const tracked = ACCESSES.filter((access) => this.buffer.tracks[access]);
    const used = (access) => row[access].reduce((sum, inCell) => sum + inCell) / row.phases.length;
    const uses = tracked.filter(used).map((access) => `${percent(used(access), pages)} ${access}`);
    return uses.join(", ") || `not ${tracked.join(" or ")}`;
  }

  point(page, rowIndex) {
    if (!this.rows?.length) return;
    this.page = clamp(page, 0, this.buffer.pages - 1);
    this.row = clamp(rowIndex, 0, this.rows.length - 1);
    const first = clamp(this.first, this.page - this.length + 1, this.page);
    if (first !== this.first) {
      this.first = first;
      return this.draw();
    }
    const [row, column] = [this.rows[this.row], Math.floor((this.page - first) / this.grain)];
    const [left, top] = [this.left + column * this.cellWidth, this.row * this.rowHeight + this.above];
    const edges = { left, top, width: this.cellWidth, height: this.rowHeight - this.above };
    for (const [name, value] of Object.entries(edges)) this.outline.style[name] = `${value}px`;

    const [start, pages] = [first + column * this.grain, this.pagesIn(column)];
    const where = pages === 1 ? `page ${count(start)}` : `pages ${count(start)} to ${count(start + pages - 1)}`;
    const uses = ACCESSES.map((access, index) =>
      this.buffer.tracks[access]
        ? `${count(row[access][column])} ${access}`
        : `${["writes", "reads"][index]} not tracked`,
    );
    const isShared = pages === 1 && this.sharedPages.includes(start);
    const use = isShared ? "shared with other memory, so its use says nothing" : uses.join(", ");
    const phase = this.phases[row.phases[0]];
    const more = row.phases.length > 1 ? ` and ${plural(row.phases.length - 1, "more phase")}` : "";
    const when = `${phase.name}${more}, from ${duration(phase.start)}`;
    this.reading.textContent = `${when} (${this.sumUp(row)}), ${where}: ${use}`;
  }
}
