// The page of one function: its outcome, its timeline, and a tab for each long view.

function remarksElement(model, remarks) {
  const row = ({ index, pass, text }) => {
    const line = index !== null && sourceOf(model, { before: index });
    return html(
      "tr",
      html("th", pass),
      html(
        "td.word",
        index !== null &&
          html(
            "a",
            { href: link(model.entry, "code", "before", index) },
            html("code", address(index)),
          ),
      ),
      model.source &&
        html("td.word.note", line && html("span", { title: line[2] }, `${line[0]}:${line[1]}`)),
      html("td", text),
    );
  };
  return html("table.remarks", html("tbody", remarks.map(row)));
}

function functionHeader(model) {
  const { entry } = model;
  // What was done; or if nothing was, why not.
  const verdicts = entry.remarks.filter((remark) => remark.applied === Boolean(model.after));
  const count = (pair, noun) =>
    html("div.card.small", html("div.big", arrow(pair)), html("div.note", noun));
  return html(
    "header",
    html(
      "h2",
      html("code", entry.name),
      " ",
      html("span.note", archOf(entry)),
      " ",
      statusOf(entry),
    ),
    entry.symbol !== entry.name &&
      html(
        "details.note",
        html("summary", "Full name"),
        html("p", html("code", entry.signature)),
        html("p", html("code", entry.symbol)),
      ),
    html(
      "div.cards",
      entry.basis && timeCard(entry.basis, entry.time, entry.fastPaths > 0),
      count(entry.instructions, "instructions"),
      count(entry.registers, "registers"),
    ),
    entry.skipped && html("p.skip", `Skipped: ${entry.skipped}`),
    html(`div.verdicts.${model.after ? "applied" : "declined"}`, remarksElement(model, verdicts)),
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
            ? remarksElement(model, declined)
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
    const tab = this.tabs.find((one) => one.name === name) ?? this.tabs[0];
    for (const one of this.tabs) one.handle.setAttribute("aria-current", one === tab);
    tab.element ??= tab.make();
    if (!tab.element.isConnected) refilled(this.panel, tab.element);
    if (tab.name !== "code") return;
    this.listing.draw();
    this.listing.goTo(side, parseInt(place, 16) / 16);
  }

  get shownListing() {
    return this.listing.element.isConnected ? this.listing : null;
  }
}
