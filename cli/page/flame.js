// The flame graph, on a canvas. Its root is at the top, and a box is as wide as its cost.
// Between two runs it is as wide as the changes of its stacks, and coloured by their sum.

import { byId, coloursOf, element, onKeys, onThemeChange, onWidthChange, prepareCanvas } from "page/dom.js";
import { describeWeight } from "page/measures.js";
import { describe, shortName } from "page/symbols.js";

const ROW = 19;
const NARROWEST = 1.5;
const PADDING = 4;
const TRUNK = 10;
const ROWS_ABOVE = 4;

function hash(text) {
  let sum = 7;
  for (const character of text) sum = (sum * 31 + character.codePointAt(0)) % 65521;
  return sum;
}

/** The end of a name says most, so its namespaces go first, and then its middle. */
function fit(context, name, room) {
  let text = name;
  while (context.measureText(text).width > room && text.includes("::")) text = text.slice(text.indexOf("::") + 2);
  const width = context.measureText(text).width;
  if (width <= room) return text;
  for (let length = Math.floor((text.length * room) / width) - 1; length > 2; length--) {
    const head = Math.floor(length / 3);
    const shortened = `${text.slice(0, head)}…${text.slice(head - length)}`;
    if (context.measureText(shortened).width <= room) return shortened;
  }
  return "";
}

export class Flame {
  /** `zoom` is called with the node that the reader wants to fill the width. */
  constructor(zoom) {
    Object.assign(this, { canvas: byId("flame"), frame: byId("flame-frame"), hues: new Map() });
    this.outline = element("div", { className: "outline", hidden: true });
    this.frame.append(this.outline);

    const under = ({ offsetX: x, offsetY: y }) =>
      this.rows[Math.floor(y / ROW)]?.find((box) => x >= box.x && x < box.x + box.width)?.node;
    this.canvas.addEventListener("mousemove", (event) => this.select(under(event) ?? this.selected));
    this.canvas.addEventListener("click", (event) => zoom(under(event) ?? this.zoomed));
    const move = (node) => {
      this.select(node ?? this.selected);
      this.outline.scrollIntoView({ block: "nearest" });
    };
    const along = (offset) => {
      const row = this.rows[this.selected.depth];
      move(row[row.findIndex((box) => box.node === this.selected) + offset]?.node);
    };
    onKeys(this.canvas, {
      ArrowUp: () => move(this.selected.parent),
      ArrowDown: () => move(this.rows[this.selected.depth + 1]?.find((box) => box.node.parent === this.selected)?.node),
      ArrowLeft: () => along(-1),
      ArrowRight: () => along(1),
      Enter: () => zoom(this.selected),
      Escape: () => zoom(this.root),
    });
    onThemeChange(() => this.draw());
    onWidthChange(this.frame, () => this.draw());
  }

  /** Shares are of `whole`, which a search may leave greater than the root. */
  show(root, node, whole) {
    Object.assign(this, { root, whole, zoomed: node, selected: node });
    this.draw();
    // A long trunk says little, so the view starts just above the first real fork.
    let fork = node;
    while (fork.children[0]?.width > 0.8 * node.width) fork = fork.children[0];
    this.frame.scrollTop = ((node === this.root && fork.depth > TRUNK ? fork : node).depth - ROWS_ABOVE) * ROW;
  }

  layOut(width) {
    this.rows = [];
    for (let node = this.zoomed; node; node = node.parent) this.rows[node.depth] = [{ node, x: 0, width }];
    const scale = width / this.zoomed.width;
    for (let depth = this.zoomed.depth; this.rows[depth]; depth++) {
      const row = [];
      for (let { node, x } of this.rows[depth]) {
        for (const child of node.children) {
          if (child.width === 0 || child.width * scale < NARROWEST) break;
          row.push({ node: child, x, width: child.width * scale });
          x += child.width * scale;
        }
      }
      if (row.length > 0) this.rows.push(row);
    }
  }

  /** Each crate, namespace or else module has a hue, and each function a shade of it. */
  fill({ symbol, matches, net, width, shape }, palette) {
    if (matches) return palette.match;
    if (shape.measure.compares) {
      const strength = width > 0 ? (100 * Math.abs(net)) / width : 0;
      return `color-mix(in oklab, ${net > 0 ? palette.more : palette.less} ${strength}%, ${palette.plain})`;
    }
    if (!symbol?.module || symbol.runtime) return palette.plain;
    if (symbol.hue === undefined) {
      const family = /^(\w+)::/.exec(shortName(symbol))?.[1] ?? symbol.module;
      // Purple is left for what a search finds.
      if (!this.hues.has(family)) this.hues.set(family, 35 + ((25 + this.hues.size * 155) % 250));
      symbol.hue = this.hues.get(family) + (hash(symbol.name) % 25) - 12;
    }
    return `oklch(${palette.tone} ${symbol.hue})`;
  }

  draw() {
    if (!this.root) return;
    const width = this.frame.clientWidth;
    this.layOut(width);
    const context = prepareCanvas(this.canvas, width, this.rows.length * ROW);
    const palette = coloursOf(["match", "plain", "tone", "text", "more", "less"]);
    const { format, unit, compares } = this.root.shape.measure;
    for (const { node, x, width } of this.rows.flat()) {
      const y = node.depth * ROW;
      context.globalAlpha = node.depth < this.zoomed.depth ? 0.55 : 1;
      context.fillStyle = this.fill(node, palette);
      context.fillRect(x, y, width - (width > 3 ? 1 : 0.5), ROW - 1);
      if (width < 30) continue;
      const name = fit(context, node.symbol ? shortName(node.symbol) : "all", width - 2 * PADDING);
      context.fillStyle = palette.text;
      context.fillText(name, x + PADDING, y + ROW / 2);
      const value = compares ? format(node.net) : unit(node.width);
      const start = width - PADDING - context.measureText(value).width;
      context.globalAlpha *= 0.7;
      if (start > context.measureText(name).width + 4 * PADDING) context.fillText(value, x + start, y + ROW / 2);
    }
    this.select(this.selected);
  }

  select(wanted) {
    const box = this.rows[wanted.depth]?.find(({ node }) => node === wanted) ?? this.rows[0][0];
    const { node } = box;
    this.selected = node;
    this.outline.hidden = false;
    const edges = { left: box.x, top: node.depth * ROW, width: box.width, height: ROW };
    for (const [name, value] of Object.entries(edges)) this.outline.style[name] = `${value}px`;

    const cost = describeWeight(node, node.shape.measure, this.whole);
    const symbol = node.manyLines ? { ...node.symbol, line: 0, inlined: false } : node.symbol;
    byId("frame").replaceChildren(element("strong", {}, cost), " ", symbol ? describe(symbol) : "all");
  }
}
