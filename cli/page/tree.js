// The tree that stacks merge into. A node finds its children only when it is drawn.

import { addWeight } from "page/measures.js";

export class TreeNode {
  #children;

  constructor(parent, symbol, shape) {
    Object.assign(this, { parent, symbol, shape, depth: parent ? parent.depth + 1 : 0 });
    Object.assign(this, { width: 0, net: 0, old: 0, matches: false, manyLines: false });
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
    addWeight(this, stack, this.shape.measure);
    this.stacks.push(stack);
    this.positions.push(position);
  }

  /** Widest first. */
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
    this.#children = [...children.values()].sort((left, right) => right.width - left.width);
    return this.#children;
  }

  #hides(stack, position) {
    const symbol = stack.frames[position];
    if (!symbol || symbol.matches || position === stack.site) return false;
    return position < stack.wrapped || (symbol.runtime && !this.shape.runtime);
  }

  /** The way here from the root, as text that holds for any measure and range. */
  get path() {
    const functions = [];
    for (let node = this; node.parent; node = node.parent) functions.push(node.symbol.function.toString(36));
    return functions.reverse().join(".");
  }

  /** The node at the end of a path, or the last one on the way that this tree has. */
  follow(path) {
    let node = this;
    for (const wanted of path.split(".").map((part) => Number.parseInt(part, 36))) {
      const child = node.children.find(({ symbol }) => symbol.function === wanted);
      if (!child) break;
      node = child;
    }
    return node;
  }
}
