// What each stack did in each step of time, and the sums of that over a range of steps.
//
// A cell is what one key, a stack and a kind, did in one step. It has the change in live bytes up to
// the step's end (`grown`) and up to the step's highest moment (`atHighest`).

export class Ledger {
  constructor({ lengths, stack, kind, ...cells }) {
    Object.assign(this, { cells, steps: lengths.length, starts: [0], keys: [] });
    const numbers = new Map();
    this.keyOf = Uint32Array.from(stack, (node, cell) => {
      const identity = node * 128 + kind[cell];
      if (!numbers.has(identity)) numbers.set(identity, this.keys.push({ node, kind: kind[cell] }) - 1);
      return numbers.get(identity);
    });
    for (const length of lengths) this.starts.push(this.starts.at(-1) + length);
    [this.highest] = this.levels(() => 0, 1);
    [this.calls, this.temporary] = [cells.calls, cells.temporary].map((column) =>
      lengths.map((_, step) => this.#sum(column, step) / 100),
    );
  }

  #sum(column, step) {
    let sum = 0;
    for (let cell = this.starts[step]; cell < this.starts[step + 1]; cell++) sum += column[cell];
    return sum;
  }

  get isEmpty() {
    return this.keys.length === 0;
  }

  /** The first step of the range in which most was live. */
  highestStep({ first, end }) {
    let best = first;
    for (let step = first; step < end; step++) if (this.highest[step] > this.highest[best]) best = step;
    return best;
  }

  /** Each key with its `costs` in the range, in the order of the measures. */
  costs(range) {
    const { grown, atHighest, bytes, calls, temporary } = this.cells;
    const rows = this.keys.map((key) => ({ ...key, costs: [0, 0, 0, 0, 0] }));
    const top = this.highestStep(range);
    const [start, topStart, topEnd] = [range.first, top, top + 1].map((step) => this.starts[step]);
    for (let cell = 0; cell < this.starts[range.end]; cell++) {
      const { costs } = rows[this.keyOf[cell]];
      if (cell < topEnd) costs[0] += cell < topStart ? grown[cell] : atHighest[cell];
      if (cell < start) continue;
      costs[1] += grown[cell];
      costs[2] += bytes[cell];
      costs[3] += calls[cell] / 100;
      costs[4] += temporary[cell] / 100;
    }
    return rows.filter(({ costs }) => costs.some(Boolean));
  }

  /** For each of `count` groups of keys, its live bytes at the highest moment of each step. */
  levels(groupOf, count) {
    const groups = this.keys.map(groupOf);
    const levels = Array.from({ length: count }, () => new Float64Array(this.steps));
    const live = new Float64Array(count);
    for (let step = 0; step < this.steps; step++) {
      for (let group = 0; group < count; group++) levels[group][step] = live[group];
      for (let cell = this.starts[step]; cell < this.starts[step + 1]; cell++) {
        const group = groups[this.keyOf[cell]];
        levels[group][step] += this.cells.atHighest[cell];
        live[group] += this.cells.grown[cell];
      }
    }
    return levels;
  }

  /** For each of `count` groups of keys: its live bytes at the range's `start` and `end`, and the `most` drawn. */
  extents(groupOf, count, range) {
    const groups = this.keys.map(groupOf);
    const [live, rise] = [new Float64Array(count), new Float64Array(count)];
    const eachCell = (first, end, visit) => {
      for (let cell = this.starts[first]; cell < this.starts[end]; cell++) visit(groups[this.keyOf[cell]], cell);
    };
    const advance = (group, cell) => {
      live[group] += this.cells.grown[cell];
      rise[group] = 0;
    };
    eachCell(0, range.first, advance);
    const [start, most] = [live.slice(), live.slice()];
    for (let step = range.first; step < range.end; step++) {
      eachCell(step, step + 1, (group, cell) => {
        rise[group] += this.cells.atHighest[cell];
      });
      eachCell(step, step + 1, (group) => {
        most[group] = Math.max(most[group], live[group] + rise[group]);
      });
      eachCell(step, step + 1, advance);
    }
    return Array.from(live, (end, group) => ({ start: start[group], end, most: Math.max(most[group], end) }));
  }
}
