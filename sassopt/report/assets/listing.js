// The side-by-side listing. It scrolls with the page, and only the rows in sight exist.

const ROW_HEIGHT = 19;
const SPARE_ROWS = 20;

class Listing {
  selected = -1;

  constructor(model) {
    this.model = model;
    const hasText = Boolean(model.source?.lines.some((line) => line[2]));
    this.search = html("input", {
      type: "search",
      "aria-label": "Find",
      placeholder: "Find text or an address  ( / )",
      oninput: () => this.draw(),
      onkeydown: (event) =>
        event.key === "Enter" &&
        this.seek((at) => this.matches(this.rows[at]), event.shiftKey ? -1 : 1),
    });
    const toggle = (label, oninput) =>
      html("label", html("input", { type: "checkbox", checked: "", oninput }), label);
    this.head = html(
      "div.sticky",
      html(
        "div.toolbar",
        this.search,
        model.after && [
          button("Next change (n)", () => this.nextChange(1)),
          button("Previous (p)", () => this.nextChange(-1)),
        ],
        model.basis && button("Next worst stall (s)", () => this.nextStall()),
        toggle("control words", ({ target }) =>
          this.element.classList.toggle("no-controls", !target.checked),
        ),
        hasText && toggle("source", ({ target }) => this.build(target.checked)),
        model.entry.fastPaths > 0 &&
          html(
            "ul.legend",
            html("li.bar", { "--colour": "var(--slow)" }, "slow path (left: what is skipped)"),
            html("li.bar", { "--colour": "var(--fast)" }, "fast path"),
          ),
      ),
      this.titles(),
    );
    this.body = html("div.rows", {
      tabindex: 0,
      role: "listbox",
      "aria-label": "Instructions",
      "--row": `${ROW_HEIGHT}px`,
      onkeydown: (event) => this.key(event),
    });
    this.details = html("div.details", { role: "status" });
    this.element = html("div.listing", this.head, this.body, this.details);
    this.element.classList.toggle("no-lines", !model.source);
    this.element.classList.toggle("no-zeros", !Object.keys(model.zeros).length);
    this.build(hasText);
  }

  titles() {
    const { basis, sides } = this.model;
    const stalls =
      basis === "emulated"
        ? "Mean cycles that a warp spends here without issuing"
        : "Stall count past the first cycle, and any wait for a busy pipe";
    return html(
      "div.row.titles",
      html("span.line", "line"),
      html(
        "span.zero",
        {
          title:
            "Warps in which the result, or a word of it, is zero in every lane. Grey: a predicate that is the same in every lane",
        },
        "zero",
      ),
      sides.map((side) =>
        html(
          "div.side",
          html("span.stall", { title: stalls }, "stall"),
          html("b", side.name),
          basis &&
            html(
              "span.note",
              basis === "emulated"
                ? "emulated stall cycles, for the mean warp"
                : "static stall cycles",
            ),
        ),
      ),
    );
  }

  build(quotesSource) {
    this.rows = listingRows(this.model, quotesSource);
    this.selected = -1;
    this.details.replaceChildren();
    this.body.style.height = `${this.rows.length * ROW_HEIGHT}px`;
    this.draw();
  }

  draw() {
    const first = clamp(
      Math.floor(-this.body.getBoundingClientRect().top / ROW_HEIGHT) - SPARE_ROWS,
      0,
      this.rows.length,
    );
    const rows = this.rows.slice(
      first,
      first + Math.ceil(innerHeight / ROW_HEIGHT) + 2 * SPARE_ROWS,
    );
    const origin = originOf(this.model, this.rows[this.selected] ?? {});
    this.body.style.paddingTop = `${first * ROW_HEIGHT}px`;
    refilled(
      this.body,
      rows.map((row, offset) => {
        const at = first + offset;
        const onclick = () => getSelection().isCollapsed && this.select(at);
        const element = html(
          "div.row",
          { id: `row${at}`, role: "option", "aria-selected": at === this.selected, onclick },
          rowCells(this.model, row),
        );
        element.classList.toggle(
          "related",
          origin !== null && originOf(this.model, row) === origin,
        );
        element.classList.toggle("found", this.matches(row));
        return element;
      }),
    );
  }

  // A register matches whole, so that R1 does not find R12.
  matches(row) {
    const wanted = this.search.value.trim().toLowerCase();
    const has = (text) =>
      (/^u?[rp]\d+$/.test(wanted) ? text.toLowerCase().split(/\W/) : text.toLowerCase()).includes(
        wanted,
      );
    const isAddress = (index) => address(index) === wanted.replace(/^0x/, "").padStart(4, "0");
    const fits = (side) =>
      side.name in row && (has(side.texts[row[side.name]]) || isAddress(row[side.name]));
    return wanted !== "" && (row.line ? has(row.line[2]) : this.model.sides.some(fits));
  }

  // A row that is out of sight comes just into it, or for a jump to the middle.
  select(at, isJump = false) {
    this.selected = at = clamp(at, 0, this.rows.length - 1);
    refilled(this.details, rowDetails(this.model, this.rows[at]));
    const y = this.body.getBoundingClientRect().top + at * ROW_HEIGHT;
    const nearest = clamp(
      y,
      this.head.offsetHeight,
      innerHeight - this.details.offsetHeight - ROW_HEIGHT,
    );
    if (nearest !== y) scrollBy(0, y - (isJump ? innerHeight / 2 : nearest));
    this.draw();
    this.body.setAttribute("aria-activedescendant", `row${at}`);
  }

  goTo(sideName, index) {
    const at = this.model.sides.find((side) => side.name === sideName)?.rows[index];
    if (at === undefined) return;
    this.select(at, true);
    this.body.focus({ preventScroll: true });
  }

  // It wraps around.
  seek(isWanted, direction) {
    const count = this.rows.length;
    const start = this.selected < 0 && direction < 0 ? 0 : this.selected;
    for (let step = 1; step <= count; step++) {
      const at = (start + direction * step + count) % count;
      if (isWanted(at)) return this.select(at, true);
    }
  }

  nextChange(direction) {
    const changed = (at) => at >= 0 && isChanged(this.model, this.rows[at]);
    this.seek((at) => changed(at) && !changed(at - 1), direction);
  }

  nextStall() {
    const side = this.model.sides.at(-1);
    this.worst ??= [...side.stalls.keys()].sort((a, b) => side.stalls[b] - side.stalls[a]);
    const rank = this.worst.indexOf(this.rows[this.selected]?.[side.name]);
    this.goTo(side.name, this.worst[(rank + 1) % this.worst.length]);
  }

  key(event) {
    const page = Math.floor(innerHeight / ROW_HEIGHT) - 10;
    const step = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: page,
      PageUp: -page,
      End: Infinity,
      Home: -Infinity,
    }[event.key];
    if (step) this.select(this.selected + step);
    else if (event.key === "Enter") this.body.querySelector("[aria-selected=true] a")?.click();
    else return;
    event.preventDefault();
  }
}
