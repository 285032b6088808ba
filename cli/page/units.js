// Numbers as the text report writes them.

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const COMPACT = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

let isExact = false;

/** Whether `bytes` writes every digit. */
export function setExact(exact) {
  isExact = exact;
}

export const count = (value) => WHOLE.format(value);
export const compact = (value) => COMPACT.format(value);
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;

/** Makes a way to write a change out of a way to write an amount. */
export const signed = (format) => (value) => (value >= 0.5 ? "+" : value <= -0.5 ? "−" : "") + format(Math.abs(value));

export const bytes = (value) => (isExact ? `${count(value)} B` : shortBytes(value));

function shortBytes(value) {
  if (value < 999.5) return `${Math.round(value)} B`;
  const units = ["kB", "MB", "GB", "TB", "PB", "EB"];
  let scaled = value / 1000;
  while (scaled >= 999.95 && units.length > 1) {
    scaled /= 1000;
    units.shift();
  }
  return `${scaled.toFixed(scaled < 9.995 ? 2 : 1)} ${units[0]}`;
}

/** Without the zeros that an axis does not need. */
export const roundBytes = (value) => shortBytes(value).replace(/\.0+ /, " ");

export function powerOfTwo(power) {
  return `${2 ** (power % 10)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][Math.floor(power / 10)]}`;
}

/** Nanoseconds, with the digits that tell apart times `resolution` apart. */
export function duration(value, resolution = value / 100) {
  const [scale, unit] = value >= 1e9 ? [1e9, "s"] : value >= 1e6 ? [1e6, "ms"] : [1e3, "µs"];
  const digits = value === 0 ? 0 : Math.ceil(Math.log10(scale / resolution) - 1e-9);
  return `${(value / scale).toFixed(Math.min(Math.max(digits, 0), 9))} ${unit}`;
}

export function percent(part, all) {
  const share = all > 0 ? (100 * part) / all : 0;
  return share > 0 && share < 0.05 ? "under 0.1%" : `${share.toFixed(1)}%`;
}
