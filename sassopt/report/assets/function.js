// The page of one function: its outcome, its timeline, and a tab for each long view.

function remarkElement(model, remark) {
  const { index, pass, aim, text, remedy } = remark;
  const line = index !== null && sourceOf(model, { before: index });
  const check = index !== null && checkOf(model, remark);
  const [side, at] = check ? ["after", check.branch] : ["before", index];
  return html(
    "li",
    html("b", sentence(aim)),
    " ",
    sentence(text),
    html(
      "span.note",
      ` ${pass} `,
      index !== null &&
        html(
          "a",
          { href: link(model.entry, "code", side, at) },
          check ? check.name : html("code", address(index)),
        ),
      line && html("span", { title: line[2] }, ` ${lineName(line)}`),
    ),
    remedy && html("div.remedy", sentence(remedy)),
  );
}

const remarksElement = (model, remarks, kind) =>
  html(
    `ul.remarks.${kind}`,
    remarks.map((remark) => remarkElement(model, remark)),
  );

function occupancyNote({ occupancy }) {
  if (!occupancy) return null;
  const [old, now] = occupancy;
  const words = old === now ? `same occupancy: room for ${old}` : `room for ${arrow(occupancy)}`;
  return html("div", `${words} warps`);
}

function programNote({ inProgram: { share, speedup, launch } }) {
  const { basis, shareBasis } = REPORT.program;
  return html(
    "p.place",
    [`${tenths(share)} of the kernels' time `, badge(shareBasis)],
    speedup !== 1 && [
      " Over all its launches: ",
      speedupOf(speedup, basis),
      noiseOf(basis),
      " ",
      badge(basis),
    ],
    html("span.note", " This page shows ", html("code", launch)),
  );
}

// The values of each clone, and what becomes of a launch with others.
function valuesElement({ entry, after }) {
  const codeLink = ({ start, name }) =>
    html("a", { href: link(entry, "code", "after", start) }, name);
  const otherwise = after.clones.length
    ? "A guard tests these, and any other launch runs the general code."
    : "sassopt exec tests these, and runs the original for any other launch.";
  return html(
    "div.values",
    entry.reliesOn.map((values, number) =>
      html(
        "p",
        html("b", number ? "Or on" : "Relies on"),
        values.map((value) => [" ", html("code", value)]),
        after.clones[number] && [" ", codeLink(after.clones[number])],
      ),
    ),
    html("p.note", otherwise),
  );
}

// What stands between backticks is a name in the source.
const withNames = (text) => text.split("`").map((part, n) => (n % 2 ? html("code", part) : part));

function suggestionsElement(model) {
  const { entry } = model;
  const place = (index, number) => {
    const line = sourceOf(model, { before: index });
    const target = { href: link(entry, "code", "before", index), title: line ? line[2] : "" };
    return [number > 0 && ", ", html("a", target, line ? lineName(line) : address(index))];
  };
  const item = ({ indices, finding, action }) =>
    html(
      "li",
      [indices.map(place), indices.length > 0 && ": ", withNames(sentence(finding))],
      html("div.remedy", withNames(sentence(action))),
    );
  return html(
    "div.suggestions",
    html("b", "In the source"),
    html("ul", entry.suggestions.map(item)),
    entry.namingNotes.map((note) => html("p.note", withNames(sentence(note)))),
  );
}

function functionHeader(model) {
  const { entry } = model;
  // What was done; or if nothing was, why not.
  const verdicts = entry.remarks.filter((remark) => remark.applied === Boolean(model.after));
  return html(
    "header",
    html("h2", [
      html("code", entry.name),
      " ",
      html("span.note", archOf(entry)),
      " ",
      statusOf(entry),
    ]),
    entry.verdict && html("p.verdict", sentence(entry.verdict)),
    entry.symbol !== entry.name &&
      html(
        "details.note",
        html("summary", "Full name"),
        html("p", html("code", entry.signature)),
        html("p", html("code", entry.symbol)),
      ),
    entry.inProgram && programNote(entry),
    overview && model.after && Object.keys(REPORT.risks).length > 0 && guarantee(),
    html(
      "div.cards",
      entry.basis && timeCard(entry.basis, entry.time, entry.fastPaths > 0),
      card("small", arrow(entry.instructions), "instructions"),
      card("small.registers", arrow(entry.registers), "registers", occupancyNote(entry)),
    ),
    entry.skipped && html("p.skip", `Skipped: ${entry.skipped}`),
    entry.reliesOn.length > 0 && valuesElement(model),
    offersElement(entry.offers),
    entry.limit &&
      html(
        "p.limit",
        [sentence(`${model.after ? "now " : ""}${entry.limit.text}`), " ", badge("emulated"), " "],
        sentence(entry.limit.remedy),
      ),
    entry.suggestions.length > 0 && suggestionsElement(model),
    html("div.verdicts", remarksElement(model, verdicts, model.after ? "applied" : "declined")),
  );
}

class FunctionPage {
  constructor(model, top) {
    const { entry } = model;
    const declined = declinedOf(entry);
    this.entry = entry;
    this.listing = new Listing(model);
    this.timeline = model.basis && new Timeline(model);
    this.tabs = Object.entries({
      code: ["Code", () => this.listing.element],
      graph: ["Control flow", () => graphsElement(model)],
      declined: [
        `Turned down (${declined.length})`,
        () =>
          declined.length
            ? remarksElement(model, declined, "declined")
            : html("p.empty", "Nothing was turned down."),
      ],
    }).map(([name, [title, make]]) => ({
      name,
      make,
      handle: html("a", { href: link(entry, name) }, title),
    }));
    this.panel = html("section.panel");
    this.element = html(
      "main.function",
      top,
      functionHeader(model),
      this.timeline?.element,
      html(
        "nav.tabs",
        { "aria-label": "Views" },
        this.tabs.map((tab) => tab.handle),
      ),
      this.panel,
    );
  }

  show(name, side, place) {
    const tab = (this.tab = this.tabs.find((one) => one.name === name) ?? this.tabs[0]);
    for (const one of this.tabs) one.handle.setAttribute("aria-current", one === tab);
    tab.element ??= tab.make();
    if (!tab.element.isConnected) refilled(this.panel, tab.element);
    if (tab.name !== "code") return;
    this.listing.layOut();
    this.listing.goTo(side, parseInt(place, 16) / 16);
  }

  get shownListing() {
    return this.listing.element.isConnected ? this.listing : null;
  }
}
