// Checks that a program may assert. Each gives its problems, and none means a pass.

import { locate_quote } from "./quotes.mjs";
import { cut, nameKey, shown, strip } from "./text.mjs";
import { is_empty, whyFailed } from "./transforms.mjs";

const when = (isFaulty, problem) => (isFaulty ? [problem] : []);

export const present = ({ value }) => when(value === null, "The value is missing.");
export const not_empty = ({ value }) => when(is_empty({ value }), "The value is empty.");
export const is_true = ({ value }) => when(!value, "The condition is false.");

export function all_answered({ answers }) {
  return answers.map(whyFailed).flatMap((why, at) => when(why, `Item ${at + 1} failed: ${why}`));
}

export function quoted({ quote, text }) {
  const found = locate_quote({ paragraph: text, quote });
  return when(!found, `${shown(cut(quote, 0, 200))} is not in the text.`);
}

export function check_report({ report, dimensions, evidence }) {
  const sections = [
    ["the conclusions", report.conclusions],
    ...report.dimensions.map(({ name, findings }) => [`dimension ${shown(name)}`, findings]),
  ];
  const findings = sections.flatMap(([section, members]) =>
    members.map((finding, at) => ({ ...finding, place: `Finding ${at + 1} of ${section}` })),
  );
  const known = new Set(evidence.map(({ id }) => id));
  return {
    citations_exist: findings.flatMap(({ place, kind, evidenceIds }) => [
      ...when(kind === "fact" && !evidenceIds.length, `${place} is a fact that cites no evidence.`),
      ...evidenceIds.flatMap((id) =>
        when(!known.has(id), `${place} cites ${shown(id)}, which does not exist.`),
      ),
    ]),
    dimensions_match: [...wrongDimensions(report, dimensions)],
    nothing_empty: [
      ...when(!strip(report.title), "The title is empty."),
      ...sections.flatMap(([name, all]) => when(!all.length, `There is no finding in ${name}.`)),
      ...findings.flatMap(({ place, text }) => when(!strip(text), `${place} has no text.`)),
    ],
    has_a_fact: when(!findings.some(({ kind }) => kind === "fact"), "The report has no fact."),
  };
}

function* wrongDimensions(report, dimensions) {
  let written = report.dimensions.map(({ name }) => nameKey(name));
  for (const name of dimensions) {
    const others = written.filter((key) => key !== nameKey(name));
    const times = written.length - others.length;
    if (times === 0) yield `Dimension ${shown(name)} is missing.`;
    if (times > 1) yield `Dimension ${shown(name)} appears ${times} times.`;
    written = others;
  }
  for (const key of new Set(written)) yield `Dimension ${shown(key)} was not asked for.`;
}
