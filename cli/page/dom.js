// Builds elements. Strings only ever become text nodes, so no name from a trace is read as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** A colour of the style sheet, for canvases. */
export const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

export const coloursOf = (names) => Object.fromEntries(names.map((name) => [name, colour(name)]));

export const onThemeChange = (redraw) => document.addEventListener("theme", redraw);

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export function swatch(name, className = "swatch") {
  const node = element("span", { className });
  node.style.background = `var(--${name})`;
  return node;
}

/** As in the style sheet. */
export const isNarrow = () => matchMedia("(max-width: 760px)").matches;

/** Wraps `work` so that it runs again only when its arguments differ from the last ones. */
export function remembered(work) {
  let [last, result] = [null, null];
  return (...given) => {
    if (!last || given.some((value, index) => value !== last[index])) [result, last] = [work(...given), given];
    return result;
  };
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
