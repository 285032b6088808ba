// Stacks, and the trees that they merge into. A node finds its children only when it is drawn.

import { describe, LIGHTER, symbols } from "page/figures.js";

/** Each stack has its `costs`, its `frames` (innermost first) and the index of its call `site`. */
export function unpackStacks(packed) {
  return packed.ends.map((end, index) => {
    const frames = [];
    for (let node = end; node !== 0; node = packed.callers[node]) {
      frames.push(packed.symbols[node] < 0 ? LIGHTER : symbols[packed.symbols[node]]);
    }
    if (frames.length === 0) frames.push(symbols[0]);
    const site = frames.findIndex((symbol) => !symbol.runtime && symbol !== LIGHTER);
    return { frames, site: Math.max(site, 0), costs: packed.costs[index] };
  });
}

/** Sets `matches` on every symbol, and returns the stacks that hold one. Case does not matter. */
export function search(stacks, text) {
  const wanted = text.toLowerCase();
  for (const symbol of symbols) {
    if (wanted) symbol.searched ??= describe(symbol).toLowerCase();
    symbol.matches = wanted !== "" && symbol.searched.includes(wanted);
  }
  return wanted ? stacks.filter(({ frames }) => frames.some((symbol) => symbol.matches)) : stacks;
}

export const total = (stacks, measure) => stacks.reduce((sum, { costs }) => sum + costs[measure], 0);

export class TreeNode {
  #children;

  constructor(parent, symbol, shape) {
    Object.assign(this, { parent, symbol, shape, depth: parent ? parent.depth + 1 : 0 });
    Object.assign(this, { value: 0, matches: false, manyLines: false });
    // The stacks that pass through here, and the index of this frame in each.
    Object.assign(this, { stacks: [], positions: [] });
  }

  /** `shape` has the `measure`, and whether the tree is `inverted` and shows `runtime` frames. */
  static root(stacks, shape) {
    const root = new TreeNode(null, null, shape);
    for (const stack of stacks) root.#add(stack, shape.inverted ? -1 : stack.frames.length);
    return root;
  }

  #add(stack, position) {
    this.value += stack.costs[this.shape.measure];
    this.stacks.push(stack);
    this.positions.push(position);
  }

  /** Heaviest first. */
  get children() {
    if (this.#children) return this.#children;
    const direction = this.shape.inverted ? 1 : -1;
    const children = new Map();
    this.stacks.forEach((stack, index) => {
      let position = this.positions[index] + direction;
      while (this.#hides(stack, position)) position += direction;
      const symbol = stack.frames[position];
      if (!symbol) return;
      if (!children.has(symbol.function)) children.set(symbol.function, new TreeNode(this, symbol, this.shape));
      const child = children.get(symbol.function);
      child.#add(stack, position);
      child.matches ||= symbol.matches;
      child.manyLines ||= symbol !== child.symbol;
    });
    this.#children = [...children.values()].sort((left, right) => right.value - left.value);
    return this.#children;
  }

  #hides(stack, position) {
    const symbol = stack.frames[position];
    return symbol?.runtime && !this.shape.runtime && !symbol.matches && position !== stack.site;
  }
}
