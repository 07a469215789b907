// The columns of the table of functions.

const STATUSES = ["patched", "unchanged", "skipped"];
const declinedOf = (entry) => entry.remarks.filter((remark) => !remark.applied);
const passesOf = (entry) =>
  [...new Set(entry.remarks.filter((remark) => remark.applied).map((remark) => remark.pass))].join(
    ", ",
  );
const archOf = (entry) => entry.arch + (entry.copy ? `, copy ${entry.copy}` : "");
const statusOf = (entry) =>
  html(`span.status.${entry.status}`, { title: entry.skipped }, entry.status);
const basisTitle = (title, basis) => [title, html("br"), badge(basis), noiseOf(basis)];

// Each kind of time has a column of its own, so that none is read as another.
function timeColumn(basis) {
  const order = (e) => (e.basis === basis ? -1 : [...Object.keys(BASES), null].indexOf(e.basis));
  return {
    title: basisTitle(sentence(BASES[basis].unit).slice(0, -1), basis),
    kind: `number.${basis}`,
    key: (e) => 100 * order(e) + (e.time?.[0] ? e.time[1] / e.time[0] : 1),
    cell: (e) => e.basis === basis && [arrow(e.time), " ", change(basis, e.time)],
    isWanted: !REPORT.program && REPORT.functions.some((e) => e.basis === basis),
    isFirst: true,
  };
}

const programColumns = ({ basis, shareBasis }) => [
  {
    title: ["Share of the time", html("br"), badge(shareBasis)],
    kind: "number.portion",
    key: (e) => -e.inProgram.share,
    cell: (e) => html("span.meter", { "--part": e.inProgram.share }, tenths(e.inProgram.share)),
    isFirst: true,
  },
  {
    title: basisTitle("Speedup", basis),
    kind: `number.${basis}`,
    key: (e) => -e.inProgram.speedup,
    cell: (e) => speedupOf(e.inProgram.speedup, basis),
  },
  {
    title: "Saves",
    kind: "number",
    key: (e) => -e.inProgram.saved,
    cell: (e) => e.inProgram.saved > 0 && tenths(e.inProgram.saved),
  },
];

const pairColumn = (title, name) => ({
  title,
  kind: "number",
  key: (e) => -(e[name]?.[0] ?? 0),
  cell: (e) => e[name] && arrow(e[name]),
});

// The least key comes first. The first column that `isFirst` sorts the table at the start.
const COLUMNS = [
  {
    title: REPORT.program ? "Kernel" : "Function",
    kind: "name",
    key: (e) => e.name,
    cell: (e) => [
      e.hasPage ? html("a", { href: link(e), title: e.signature }, e.name) : html("code", e.name),
      e.skipped && html("div.note", e.skipped),
    ],
  },
  { title: "Target", kind: "word", key: (e) => e.arch.padStart(8), cell: archOf },
  { title: "Status", kind: "word", key: (e) => STATUSES.indexOf(e.status), cell: statusOf },
  ...(REPORT.program ? programColumns(REPORT.program) : []),
  ...Object.keys(BASES).map(timeColumn),
  {
    title: ["Bound by", html("br"), badge("emulated")],
    kind: "word.bound",
    key: (e) => e.bound ?? "~",
    cell: (e) => e.limit && html("span", { title: sentence(e.limit.text) }, e.limit.brief),
    isWanted: REPORT.functions.some((e) => e.bound),
  },
  pairColumn("Instructions", "instructions"),
  pairColumn("Registers", "registers"),
  {
    title: "Turned down",
    kind: "number",
    key: (e) => -declinedOf(e).length,
    cell: (e) =>
      declinedOf(e).length > 0 && html("a", { href: link(e, "declined") }, declinedOf(e).length),
  },
  { title: "Passes", kind: "passes", key: (e) => passesOf(e) || "~", cell: passesOf },
].filter(({ isWanted = true }) => isWanted);

// What the filter looks at: the words of the row, and the function's other names.
const wordsOf = (e) =>
  [e.name, e.signature, e.symbol, e.skipped, archOf(e), e.status, e.bound, passesOf(e)]
    .join("\n")
    .toLowerCase();
