// The figures and the advice on a first screen, for a function, a library or a program.

const NOISE = `noise ${percent(REPORT.noise)}`;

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
    note: `From sassopt's model of a GPU. A gain under its noise of ${percent(REPORT.noise)} means nothing, and a card may differ by more than that: --device gpu measures it.`,
  },
  static: {
    badge: "static",
    unit: "issue cycles",
    note: "An estimate, not a speedup: nothing was run, each block counts once, and no load is waited for. --launch gives emulated cycles.",
  },
};
const badge = (basis) =>
  html(`span.badge.${basis}`, { title: BASES[basis].note }, BASES[basis].badge);
const noiseOf = (basis) => basis === "emulated" && html("small.noise", ` (${NOISE})`);

// An emulated change within the noise means nothing, so it gets no colour.
function speedupOf(factor, basis) {
  const isNoise = basis === "emulated" && Math.abs(1 - 1 / factor) < REPORT.noise;
  const kind = isNoise ? "faint" : factor > 1 ? "gain" : "loss";
  return factor !== 1 && html(`span.${kind}`, `${factor.toFixed(2)}×`);
}

// A static figure is no speedup, so it gets neither that form nor its colour.
function change(basis, [old, now]) {
  if (old === now || !old) return null;
  if (basis !== "static") return speedupOf(old / now, basis);
  return html("span.faint", now < old ? "−" : "+", tenths(Math.abs(now / old - 1)));
}

const card = (kind, big, ...notes) =>
  html(`div.card.${kind}`, html("div.big", big), html("div.note", notes));

function timeCard(basis, time, hasFastPaths, scope) {
  const isSpeedup = basis !== "static" && time[0] !== time[1];
  return card(
    "time",
    [
      [arrow(time), " ", html("small", BASES[basis].unit), " ", change(basis, time)],
      isSpeedup && [html("small", " as fast"), noiseOf(basis)],
      [" ", badge(basis)],
    ],
    scope,
    basis === "static" && hasFastPaths && "At best, with every fast path taken. ",
    BASES[basis].note,
  );
}

const withStatus = (status) => REPORT.functions.filter((entry) => entry.status === status);
const NOUN = REPORT.program ? "kernel" : "function";

// What the new code is sure to share with the old, and what the flags let it change.
function guarantee() {
  const risks = Object.entries(REPORT.risks).map(([flag, risk]) => `${flag} ${risk}`);
  const equal = risks.length ? `, except that ${risks.join(", and ")}` : ", bit for bit";
  return html("p.note.guarantee", `The new code is free of hazards and proven equal${equal}.`);
}

function outcomeHeader() {
  const patched = withStatus("patched").length;
  const all = counted(REPORT.functions.length, NOUN);
  const isHopeless = REPORT.functions.every((entry) => entry.verdict);
  const otherwise = isHopeless ? `Nothing to gain in ${all}` : `Nothing changed in ${all}`;
  const { program, input, output } = REPORT;
  return html(
    "header.outcome",
    html("h1", patched ? `Patched ${figure(patched)} of ${all}` : otherwise),
    html(
      "p.note",
      program
        ? [html("code", program.command), ", recorded in ", html("code", input)]
        : [html("code", input), " → ", html("code", output)],
      !patched && !program && ", which has the same bytes",
      html("span.version", `sassopt ${REPORT.version}`),
    ),
    patched > 0 && guarantee(),
  );
}

const offersElement = (offers) => offers.map((offer) => html("p.offer", sentence(offer)));

// Times of different kinds are never added up.
function totalCards() {
  return Object.keys(BASES).map((basis) => {
    const entries = withStatus("patched").filter((entry) => entry.basis === basis);
    const time = [0, 1].map((side) => sum(entries.map((entry) => entry.time[side])));
    const scope = `Over ${counted(entries.length, "patched function")}. `;
    const hasFastPaths = entries.some((entry) => entry.fastPaths);
    return entries.length > 0 && timeCard(basis, time, hasFastPaths, scope);
  });
}

// The shares come from where the program was recorded, and the gains from where it was patched.
function programCards({ saved, basis, shareBasis, microseconds, launches }) {
  const total = shareBasis === "gpu" ? basis : "emulated";
  return [
    card(
      "time",
      [
        [tenths(saved), html("small", " of the kernels' time saved "), speedupOf(1 / (1 - saved), basis)],
        [saved > 0 && noiseOf(basis), " ", badge(total)],
      ],
      `Each kernel's gain (${BASES[basis].badge}), weighted by its share of the time `,
      `(${BASES[shareBasis].badge}). Time on the CPU is left out. `,
      basis === "emulated" && BASES.emulated.note,
    ),
    card(
      "small",
      [figure(microseconds), html("small", " µs "), badge(shareBasis)],
      `in ${figure(launches)} launch${launches === 1 ? "" : "es"}, as recorded`,
    ),
  ];
}
