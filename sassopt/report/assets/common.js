// Building elements, and formatting figures.

// Control, format and bidirectional characters are spelled out, so that no name can pose as another.
const spelledOut = (text) =>
  text.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

// All text goes through here, and only ever into text nodes and attribute values.
function filled(element, ...contents) {
  for (const item of contents.flat(Infinity)) {
    if (item instanceof Node) element.append(item);
    else if (typeof item === "string" || typeof item === "number")
      element.append(spelledOut(`${item}`));
    else if (item)
      for (const [key, value] of Object.entries(item)) setProperty(element, key, value);
  }
  return element;
}

function setProperty(element, key, value) {
  if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
  else if (key.startsWith("--")) element.style.setProperty(key, value);
  else element.setAttribute(key, spelledOut(`${value}`));
}

function refilled(element, ...contents) {
  element.replaceChildren();
  return filled(element, contents);
}

// html("td.number.faint", {title: "..."}, children...). Null and false are left out.
const builder =
  (namespace) =>
  (selector, ...contents) => {
    const [tag, ...classes] = selector.split(".");
    const element = document.createElementNS(namespace, tag);
    if (classes.length) element.setAttribute("class", classes.join(" "));
    return filled(element, contents);
  };
const html = builder("http://www.w3.org/1999/xhtml");
const svg = builder("http://www.w3.org/2000/svg");

const button = (label, onclick, ...more) =>
  html("button", { type: "button", onclick }, label, more);

const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const greatest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

const NUMBERS = [0, 1, 2].map(
  (digits) => new Intl.NumberFormat("en", { maximumFractionDigits: digits }),
);
const figure = (number) => NUMBERS[(number < 100) + (number < 10)].format(number);
const percent = (share) => `${Math.round(share * 100)}%`;
const counted = (count, noun) => `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;
const address = (index) => (index * 16).toString(16).padStart(4, "0");
const arrow = ([old, now]) => (old === now ? figure(old) : `${figure(old)} → ${figure(now)}`);

function change([old, now]) {
  if (old === now || !old) return null;
  const size = Math.abs(100 * (now / old - 1)).toFixed(1);
  return now < old ? html("span.gain", `−${size}%`) : html("span.loss", `+${size}%`);
}

// Where each kind of time comes from. Every time on the page is shown with one of these.
const BASES = {
  gpu: {
    badge: "measured on a GPU",
    unit: "µs",
    note: "Median times on the GPU, summed over the launches.",
  },
  emulated: {
    badge: "emulated",
    unit: "cycles",
    note: "From sassopt's model of one SM, summed over the launches. Not measured on a GPU.",
  },
  static: {
    badge: "static",
    unit: "issue cycles",
    note: "An estimate, not a speedup: nothing was run, each block counts once, and no load is waited for. --launch gives emulated cycles.",
  },
};
const badge = (basis) =>
  html(`span.badge.${basis}`, { title: BASES[basis].note }, BASES[basis].badge);

function timeCard(basis, time, hasFastPaths, scope) {
  const atBest = basis === "static" && hasFastPaths;
  const speedup =
    basis !== "static" && time[0] !== time[1] && `, ${(time[0] / time[1]).toFixed(2)}× as fast`;
  return html(
    "div.card",
    html(
      "div.big",
      arrow(time),
      " ",
      html("small", BASES[basis].unit),
      " ",
      change(time),
      html("small", speedup),
      " ",
      badge(basis),
    ),
    html("div.note", scope, atBest && "At best, with every fast path taken. ", BASES[basis].note),
  );
}
