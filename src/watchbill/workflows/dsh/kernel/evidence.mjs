// Transforms that turn what a model quoted into evidence, and evidence into a brief.

import { check_report } from "./checks.mjs";
import { Rejected } from "./runtime.mjs";
import { Search, agree } from "./search.mjs";
import { nameKey, oneLine, strip } from "./text.mjs";
import { Tokenised } from "./tokens.mjs";
import { whyFailed } from "./transforms.mjs";

const AMBIGUOUS = "The quote is in more than one sentence.";

/** Look for each entry's quote in its material, and give those that are there their place. */
export function verify_quotes({ answers, field }) {
  const [rows, rejected, failed] = [[], [], []];
  for (const answer of answers) {
    const [material, reason] = [answer.item, whyFailed(answer)];
    if (reason) failed.push({ material_id: material.id, reason });
    const search = new Search(material.paragraphs);
    for (const entry of reason ? [] : answer.value[field]) {
      const found = search.anywhere(entry.quote);
      if (agree(found)) rows.push({ ...entry, ...placeOf(material, found[0]) });
      else rejected.push({ ...entry, material_id: material.id });
    }
  }
  return { rows, rejected, failed };
}

/** Check each extracted quote against its paragraph, and number those that may be used. */
export function collect_evidence({ answers, min_successful, keep_verified, exact_paragraph }) {
  const evidence = [];
  const materials = answers.map((answer, index) => {
    const [material, failure] = [answer.item, whyFailed(answer)];
    const [verified, rejected] = verify(
      material,
      failure ? [] : answer.value.facts,
      exact_paragraph,
    );
    const reason = failure ?? whyUnusable(verified, rejected, keep_verified);
    for (const fact of reason ? [] : verified) {
      evidence.push({ id: `e${evidence.length + 1}`, ...fact });
    }
    return {
      position: index + 1,
      id: material.id,
      title: material.title,
      source_ref: material.sourceRef,
      used: !reason,
      reason,
      rejected,
      blank_pages: material.blankPages,
    };
  });
  const missing = materials.filter(({ used }) => !used).map(({ id }) => id);
  const [total, required] = [materials.length, min_successful || 1];
  const coverage = { used: total - missing.length, total, required, missing };
  const unread = min_successful ? [] : answers.filter(whyFailed).map(({ item }) => item.id);
  const enough = coverage.used >= required && !unread.length;
  const shortfall = enough ? "" : shortfallOf(coverage, unread);
  return { enough, shortfall, coverage, materials, evidence };
}

/** A brief's value. A spec may leave out the assert, and still gets no unchecked brief. */
export function assemble_brief({ topic, dimensions, collected, report }) {
  const { coverage, materials, evidence } = collected;
  const found = report ? check_report({ report, dimensions, evidence }) : {};
  const problems = Object.values(found).flat();
  if (problems.length) throw new Rejected(problems.join(" "));
  const numbered = report && numberFindings(report, dimensions, evidence);
  return { topic, coverage, materials, evidence, report: numbered };
}

function placeOf(material, { paragraph, start, end, text }) {
  return {
    material_id: material.id,
    material: material.title,
    paragraph_id: paragraph.id,
    page: paragraph.page ?? null,
    source_part: paragraph.part ?? null,
    start,
    end,
    quote: text,
  };
}

function verify(material, facts, exact) {
  const search = new Search(material.paragraphs);
  const [verified, rejected] = [new Map(), []];
  for (const fact of facts) {
    const [statement, found] = [strip(fact.statement), sourceOf(fact, search, exact)];
    if (typeof found === "string") {
      rejected.push({
        paragraph_id: fact.paragraphId,
        quote: fact.quote,
        statement,
        reason: found,
      });
    } else {
      const key = JSON.stringify([found.paragraph.id, found.start, found.end, statement]);
      verified.set(key, { ...placeOf(material, found), statement });
    }
  }
  return [[...verified.values()], rejected];
}

/** The one sentence that a fact quotes, or why there is none. */
function sourceOf({ paragraphId, quote, statement }, search, exact) {
  if (!strip(quote)) return "The quote is empty.";
  if (!strip(statement)) return "The statement is empty.";
  const named = search.within(paragraphId, quote);
  if (named.length) return agree(named) ? named[0] : AMBIGUOUS;
  if (exact) return "The quote is not in the paragraph that it names.";
  const found = search.anywhere(quote);
  if (!found.length) return "The quote is not in the material.";
  return found.length === 1 ? found[0] : AMBIGUOUS;
}

function whyUnusable({ length: verified }, { length: rejected }, keepVerified) {
  if (rejected && !(keepVerified && verified)) {
    return `${rejected} of ${verified + rejected} facts failed the quote check.`;
  }
  return verified ? null : "The model found no fact in it that bears on the topic.";
}

function shortfallOf({ used, total, required, missing }, unread) {
  const lower = used ? `, or lower the least number of usable materials to ${used}` : "";
  if (unread.length) {
    return `The model gave no usable answer on ${unread.join(", ")}. Run it again${lower}.`;
  }
  return (
    `${used} of ${total} materials gave evidence, and ${required} must. ` +
    `Supply text that bears on the topic in place of ${missing.join(", ")}${lower}.`
  );
}

function numberFindings(report, dimensions, evidence) {
  const quotes = new Map(evidence.map(({ id, quote }) => [id, quote]));
  let count = 0;
  function finish({ kind, text: written, evidenceIds }) {
    const [text, cited] = [strip(written), [...new Set(evidenceIds)]];
    const unquoted_numbers = unquotedNumbers(text, cited, quotes);
    return { id: `f${++count}`, kind, text, evidence_ids: cited, unquoted_numbers };
  }
  const written = new Map(report.dimensions.map(({ name, findings }) => [nameKey(name), findings]));
  const findingsOn = (name) => written.get(nameKey(name)).map(finish);
  return {
    title: oneLine(report.title),
    conclusions: report.conclusions.map(finish),
    dimensions: dimensions.map((name) => ({ name, findings: findingsOn(name) })),
  };
}

function unquotedNumbers(text, cited, quotes) {
  // Models repeat a citation in the text, and its digits are no claim.
  const claim = text.replace(/\be\d+\b/g, (word) => (cited.includes(word) ? "" : word));
  const bare = (number) => number.replace(/(?<=\p{Nd})[, '](?=\p{Nd}{3}(?!\p{Nd}))/gu, "");
  const quoted = new Set(cited.flatMap((id) => new Tokenised(quotes.get(id)).numbers()).map(bare));
  return [...new Set(new Tokenised(claim).numbers())].filter((each) => !quoted.has(bare(each)));
}
