// What `why` answers, and the findings, each with a link to its evidence.

const FIRST_ANSWERS = 3;

/** @param {Tags} selection */
function answerCards({ job }) {
  const answers = PAGE.answers.filter((it) => job === undefined || it.job === job);
  const cards = answers.slice(0, FIRST_ANSWERS).map(({ verdict, causes, notes }) => {
    const items = causes.map(({ kind, text, advice }) =>
      element("li", "", `${kind}: ${text} `, element("em", "", advice)),
    );
    const list = items.length > 0 ? [element("ol", "", ...items)] : [];
    return element("div", "card answer", element("b", "", verdict), ...list, ...notes.map(note));
  });
  return cards.length > 0 ? [...unfollowedNote(["job"]), ...cards] : [];
}

/**
 * A finding that names no job, server, node or time may be about any.
 * @param {Tags} selection
 */
function findingCards(selection) {
  const { job, server, node } = selection;
  const isAbout = (/** @type {Finding} */ { jobs, evidence }) =>
    (job === undefined || jobs.length === 0 || jobs.includes(job)) &&
    belongs({ server, node, ...evidence }, selection, ["server", "node", "time"]);
  const cards = PAGE.findings.filter(isAbout).map(({ kind, text, evidence, section, course }) => {
    const link = keyed(`evidence/${text}`, element("a", "evidence", "Show the evidence"));
    link.href = addressOf(evidence, section);
    const charts = course ? [element("div", "course", ...placeCharts(course, 120))] : [];
    return element(
      "div",
      "card finding",
      element("b", "", kind),
      element("div", "", `${text} `, link, ...charts),
    );
  });
  const isNarrowed = Object.values(selection).some((it) => it !== undefined);
  const caveat = "Those that may concern the selection. Their figures are not narrowed to it.";
  return isNarrowed && cards.length > 0
    ? [element("p", "note unfollowed", caveat), ...cards]
    : cards;
}
