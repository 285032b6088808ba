// Builds elements. Strings only ever become text nodes, so no name from a trace is read as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** A colour of the style sheet, for canvases. */
export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

export const onThemeChange = (redraw) => document.addEventListener("theme", redraw);

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export function swatch(name, className = "swatch") {
  const node = element("span", { className });
  node.style.background = `var(--${name})`;
  return node;
}

/** A cell with a bar behind its text. `shares` are the lengths of the bar and of its stronger part. */
export function barCell(text, ...shares) {
  const cell = element("td", { className: "number meter" }, text);
  cell.style.setProperty("--share", `${100 * (shares[0] || 0)}%`);
  cell.style.setProperty("--part", `${100 * (shares[1] || 0)}%`);
  return cell;
}

/** `columns` are pairs of a title and a class. */
export function fillTable(table, columns, rows) {
  const titles = columns.map(([title, className]) => element("th", { className, scope: "col" }, title));
  table.replaceChildren(element("thead", {}, element("tr", {}, ...titles)), element("tbody", {}, ...rows));
}

/** Runs `actions[key]`, and leaves other keys and the browser's shortcuts alone. */
export function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    if (!Object.hasOwn(actions, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key](event);
  });
}

export function onWidthChange(node, resize) {
  let width = node.clientWidth;
  new ResizeObserver(() => {
    if (node.clientWidth === width) return;
    width = node.clientWidth;
    requestAnimationFrame(resize);
  }).observe(node);
}

/** Clears a canvas at a new size, and returns a context that draws in CSS pixels. */
export function prepareCanvas(canvas, width, height) {
  // Browsers draw nothing on a canvas that is too tall.
  const scale = Math.min(devicePixelRatio, 16000 / height);
  Object.assign(canvas, { width: width * scale, height: height * scale });
  canvas.style.height = `${height}px`;
  const context = canvas.getContext("2d");
  context.scale(scale, scale);
  context.font = `12px ${getComputedStyle(canvas).fontFamily}`;
  context.textBaseline = "middle";
  return context;
}
