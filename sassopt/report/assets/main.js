// Follows the address's fragment, and the keys that work anywhere.

const overview = REPORT.functions.length === 1 ? null : new Overview();
const content = html("div");
let page = null;
let overviewPlace = { scroll: 0, focus: null };

// Neighbours are those of the table, as it is filtered and sorted.
function navigation(entry) {
  const at = overview.shown.indexOf(entry);
  const neighbour = (other, label, rel) =>
    at >= 0 && other && html("a", { href: link(other), rel }, label);
  return html(
    "nav.crumbs",
    html("a", { href: "#", rel: "up" }, "← All functions (u)"),
    html("code.note", REPORT.input),
    neighbour(overview.shown[at - 1], "Previous ( [ )", "prev"),
    neighbour(overview.shown[at + 1], "Next ( ] )", "next"),
  );
}

function showOverview() {
  page = null;
  refilled(content, overview.element);
  overviewPlace.focus?.focus();
  scrollTo(0, overviewPlace.scroll);
}

async function route() {
  const { hash } = location;
  const [number, ...place] = hash.slice(1).split("/");
  const entry = overview ? REPORT.functions[parseInt(number, 10)] : REPORT.functions[0];
  document.title = spelledOut(`${entry?.name ?? REPORT.input} · sassopt`);
  if (!entry) return showOverview();
  if (page?.entry !== entry) {
    const model = await loadFunction(entry);
    if (location.hash !== hash) return;
    if (!page) overviewPlace = { scroll: scrollY, focus: document.activeElement };
    page = new FunctionPage(model, overview ? navigation(entry) : outcomeHeader());
    refilled(content, page.element);
    scrollTo(0, 0);
  }
  page.show(...place);
}

const follow = (selector) => document.querySelector(selector)?.click();
const KEYS = {
  "/": () => document.querySelector("input[type=search]")?.focus(),
  u: () => follow("[rel=up]"),
  "[": () => follow("[rel=prev]"),
  "]": () => follow("[rel=next]"),
  n: () => page?.shownListing?.nextChange(1),
  p: () => page?.shownListing?.nextChange(-1),
  s: () => page?.shownListing?.nextStall(),
};

function onKey(event) {
  const isTyping = event.target.matches("input[type=search], select");
  if (isTyping && event.key === "Escape") event.target.blur();
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(KEYS, event.key))
    return;
  event.preventDefault();
  KEYS[event.key]();
}

function setDark(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
  page?.timeline?.draw();
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", () => setDark(prefersDark.matches));
setDark(prefersDark.matches);
filled(
  document.body,
  content,
  button("◐", () => setDark(!document.documentElement.matches(".dark")), {
    id: "theme",
    title: "Light or dark",
    "aria-label": "Light or dark",
  }),
);

history.scrollRestoration = "manual";
addEventListener("hashchange", route);
addEventListener(
  "click",
  ({ target }) => target.closest("a")?.getAttribute("href") === location.hash && route(),
);
addEventListener("keydown", onKey);
for (const name of ["scroll", "resize"]) addEventListener(name, () => page?.shownListing?.draw());
await route();
