// Normalisers: limits, explicit defaults, and numbered paragraphs. `materials.py` has the marks.

import { Stop } from "./contracts.mjs";
import { counted, length, nameKey, oneLine, shown, strip } from "./text.mjs";

const PAGE_END = "\f";
const PART = "\x01";

export function split_materials({
  inputs,
  require_all = true,
  remedy = "Give less. Nothing is ever cut short.",
  ...limits
}) {
  const given = inputs.materials.map((each) => ({ ...each, text: unified(each.text) }));
  if (!given.length) throw new Stop("no-materials", "There is no material.", "Give at least one.");
  const excesses = [...excessesOf(given, limits)];
  if (excesses.length) throw new Stop("input-too-large", excesses.join("\n"), remedy);
  const materials = given.map(normalised);
  const ids = materials.map(({ id }) => id);
  refuseRepeats("material id", ids);
  const wanted = inputs.minSuccessful ?? (require_all ? ids.length : null);
  if (wanted !== null && (wanted < 1 || wanted > ids.length)) {
    throw new Stop(
      "bad-threshold",
      `The least number of usable materials is set to ${wanted}, and ${ids.length} are given.`,
      `Choose a number from 1 to ${ids.length}.`,
    );
  }
  return { ...inputs, materials, minSuccessful: wanted };
}

export function tidy_question({ inputs, max_dimensions }) {
  const topic = oneLine(inputs.topic);
  if (!topic)
    throw new Stop("no-topic", "The topic is empty.", "Say what the brief should answer.");
  const dimensions = inputs.dimensions.map(oneLine);
  const remedy = `Name 1 to ${max_dimensions} things to compare, such as cost and risk.`;
  if (dimensions.length < 1 || dimensions.length > max_dimensions) {
    throw new Stop("bad-dimensions", `There are ${dimensions.length} dimensions.`, remedy);
  }
  if (dimensions.includes("")) throw new Stop("bad-dimensions", "A dimension is empty.", remedy);
  refuseRepeats("dimension", dimensions.map(nameKey));
  const language = oneLine(inputs.language ?? "") || "the language of the topic";
  return { ...inputs, topic, dimensions, language };
}

function unified(text) {
  const lines = text.replace(/^\ufeff/, "").replace(/\r\n?|[\x85\u2028]/g, "\n");
  return lines.replaceAll("\u2029", "\n\n");
}

function* excessesOf(materials, { max_materials, max_each, max_together }) {
  if (materials.length > max_materials) {
    yield `There are ${materials.length} materials; the limit is ${max_materials}.`;
  }
  let total = 0;
  for (const { id, sourceRef, text } of materials) {
    const size = length(text);
    total += size;
    if (size > max_each) {
      yield `${sourceRef || id} has ${counted(size)} characters; the limit is ${counted(max_each)}.`;
    }
  }
  if (total > max_together) {
    const limit = counted(max_together);
    yield `The materials have ${counted(total)} characters together; the limit is ${limit}.`;
  }
}

function normalised(material) {
  const id = oneLine(material.id);
  const pages = material.text.split(PAGE_END);
  const isPaged = pages.length > 1;
  if (isPaged && !strip(pages.at(-1))) pages.pop();
  const [paragraphs, place] = [[], {}];
  pages.forEach((page, index) => {
    if (isPaged) place.page = index + 1;
    const stripped = strip(page.split("\n").map(strip).join("\n"));
    for (const text of stripped.split(/\n{2,}/).filter(Boolean)) {
      if (text.startsWith(PART) && !text.includes("\n")) place.part = text.slice(1);
      else paragraphs.push({ id: `p${paragraphs.length + 1}`, ...place, text });
    }
  });
  if (!paragraphs.length) {
    const message = `Material ${shown(id)} is empty.`;
    throw new Stop("empty-material", message, "Give its text, or leave it out.");
  }
  return {
    id,
    title: oneLine(material.title) || id,
    sourceRef: material.sourceRef ?? "",
    paragraphs,
    blankPages: pages.flatMap((page, index) => (strip(page) ? [] : [index + 1])),
  };
}

function refuseRepeats(what, names) {
  for (const name of names) {
    const count = names.filter((each) => each === name).length;
    const message = `The ${what} ${shown(name)} is given ${count} times.`;
    if (count > 1) throw new Stop("repeated-name", message, "Give each one once.");
  }
}
