// Figures for people to read. A result's own values never pass through here.

const grouped = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export const count = (number) => grouped.format(number);

export function compact(number) {
  const size = Math.abs(number);
  return size >= 1e15 || (size > 0 && size < 1e-3) ? number.toExponential(1) : short.format(number);
}

export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function duration(micros) {
  if (micros < 1e3) return `${micros} µs`;
  return micros < 1e6 ? `${rough.format(micros / 1e3)} ms` : `${rough.format(micros / 1e6)} s`;
}

export function bytes(number) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.floor(Math.log2(Math.max(number, 1)) / 10);
  return `${rough.format(number / 1024 ** power)} ${units[power]}`;
}

export const clip = (text, length) =>
  text.length > length ? `${text.slice(0, length - 1)}…` : text;
