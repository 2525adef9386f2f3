// Holding JSON to a schema. Validation reports every error, and never coerces, fills or strips.
// The compiler refuses a contract that has a keyword or a pattern which this file cannot check.

import { matches } from "./patterns.mjs";
import { counted, cut, length, shown } from "./text.mjs";

const LONGEST_MESSAGE = 200;
const SPARE_STEPS = 2_000_000;
const STEPS_A_CHARACTER = 50;
const STEPS_A_REFERENCE = 50;

class TooCostly extends Error {}

/** What ends a program without a result of its own. */
export class Stop extends Error {
  constructor(code, message, remedy) {
    super(message);
    this.failure = { code, message, remedy };
  }
}

/** The inputs with their defaults filled in, provided that they then fit the contract. */
export function admit(inputs, contract, defaults) {
  const filled = { ...defaults, ...inputs };
  const unknown = Object.keys(filled).find((name) => !Object.hasOwn(contract.properties, name));
  if (unknown !== undefined) {
    const message = `This workflow has no input named ${shown(cut(unknown, 0, 100))}.`;
    throw new Stop("invalid-input", message, `Use ${Object.keys(contract.properties).join(", ")}.`);
  }
  const lines = violations(contract, filled);
  if (lines.length) throw new Stop("invalid-input", `${lines.join(".\n")}.`, "Fix these inputs.");
  return filled;
}

/** What is at a path that may lead nowhere, or else null. */
export function peek(value, ...path) {
  const step = (at, key) => (at !== null && Object.hasOwn(at, key) ? at[key] : null);
  return path.reduce(step, value);
}

/** Equal for equal JSON, whatever the order of its keys. */
export function canonical(value) {
  if (Array.isArray(value)) return `[${value.map(canonical)}]`;
  if (kindOf(value) !== "object") return JSON.stringify(value);
  const keys = Object.keys(value).sort();
  return `{${keys.map((key) => `${JSON.stringify(key)}:${canonical(value[key])}`)}}`;
}

export const same = (left, right) => canonical(left) === canonical(right);

/** One line for each way in which the value breaks the schema. */
export function violations(root, value) {
  const text = JSON.stringify(value);
  if (/(?<!\\)(?:\\\\)*\\ud[89a-f]/.test(text)) return ["some text is not valid Unicode"];
  let stepsLeft = SPARE_STEPS + STEPS_A_CHARACTER * text.length;
  function spend(steps) {
    if ((stepsLeft -= steps) < 0) throw new TooCostly();
  }
  try {
    return errorsOf({ root, spend }, root, value, []);
  } catch (error) {
    if (!(error instanceof TooCostly)) throw error;
    return ["the contract's checks multiply on this value; simplify either"];
  }
}

function errorsOf(whole, schema, value, path) {
  const line = (message) => (path.length ? `${path.join(".")}: ` : "") + shortened(message);
  if (schema === false) return [line(`False schema does not allow ${shown(value)}`)];
  const here = {
    ...whole,
    schema,
    say: (message) => [line(message)],
    unless: (isSound, fault) => (isSound ? [] : [line(`${shown(value)} ${fault}`)]),
    check: (inner, part = value, ...steps) => errorsOf(whole, inner, part, [...path, ...steps]),
    fits: (inner, part = value) => errorsOf(whole, inner, part, path).length === 0,
  };
  const rules = { ...RULES.any, ...RULES[kindOf(value)] };
  return Object.entries(schema).flatMap(([name, given]) => rules[name]?.(given, value, here) ?? []);
}

const RULES = {
  any: {
    type(given, value, { unless }) {
      const kinds = [given].flat();
      const has = (kind) => (kind === "integer" ? Number.isInteger(value) : kind === kindOf(value));
      return unless(kinds.some(has), `is not of type ${kinds.map(shown).join(", ")}`);
    },
    enum: (all, value, { unless }) =>
      unless(all.map(canonical).includes(canonical(value)), `is not one of ${shown(all)}`),
    const: (only, value, { say }) => (same(only, value) ? [] : say(`${shown(only)} was expected`)),
    $ref(pointer, _, { root, spend, check }) {
      spend(STEPS_A_REFERENCE);
      return check(pointedAt(root, pointer));
    },
    allOf: (all, _, { check }) => all.flatMap((each) => check(each)),
    anyOf: (all, _, { unless, fits }) =>
      unless(
        all.some((each) => fits(each)),
        "is not valid under any of the given schemas",
      ),
    oneOf(all, _, { unless, fits }) {
      const met = all.filter((each) => fits(each)).length;
      const fault = met ? "is valid under more than one" : "is not valid under any";
      return unless(met === 1, `${fault} of the given schemas`);
    },
    not: (inner, _, { unless, fits }) =>
      unless(!fits(inner), `should not be valid under ${shown(inner)}`),
    if: (test, _, { schema, check, fits }) => check(schema[fits(test) ? "then" : "else"] ?? true),
  },
  number: {
    minimum: (n, value, { unless }) => unless(value >= n, `is less than the minimum of ${n}`),
    maximum: (n, value, { unless }) => unless(value <= n, `is greater than the maximum of ${n}`),
    exclusiveMinimum: (n, value, { unless }) =>
      unless(value > n, `is less than or equal to the minimum of ${n}`),
    exclusiveMaximum: (n, value, { unless }) =>
      unless(value < n, `is greater than or equal to the maximum of ${n}`),
    multipleOf: (n, value, { unless }) =>
      unless(Number.isInteger(value / n), `is not a multiple of ${n}`),
  },
  string: {
    minLength: (n, text, { unless }) => unless(length(text) >= n, tooShort(n)),
    maxLength: (n, text, { say }) => atMost(n, length(text), "characters", say),
    pattern: (pattern, text, { unless, spend }) =>
      unless(matches(pattern, text, spend), `does not match ${shown(pattern)}`),
  },
  array: {
    minItems: (n, items, { unless }) => unless(items.length >= n, tooShort(n)),
    maxItems: (n, items, { say }) => atMost(n, items.length, "items", say),
    uniqueItems: (wanted, items, { unless }) =>
      wanted
        ? unless(new Set(items.map(canonical)).size === items.length, "has non-unique elements")
        : [],
    prefixItems: (first, items, { check }) =>
      items.slice(0, first.length).flatMap((item, at) => check(first[at], item, at)),
    items: (inner, items, { schema, check }) =>
      items.flatMap((item, at) => (at < schema.prefixItems?.length ? [] : check(inner, item, at))),
    contains(inner, items, { schema: { minContains = 1, maxContains = Infinity }, unless, fits }) {
      const met = items.filter((item) => fits(inner, item)).length;
      const isSound = minContains <= met && met <= maxContains;
      return unless(isSound, `has ${met} items matching the given schema`);
    },
  },
  object: {
    required: (names, value, { say }) =>
      lacking(value, names).flatMap((name) => say(`${shown(name)} is a required property`)),
    properties: (all, value, { check }) =>
      present(value, all).flatMap(([name, inner]) => check(inner, value[name], name)),
    patternProperties: (all, value, { check, spend }) =>
      Object.entries(all).flatMap(([pattern, inner]) =>
        Object.keys(value)
          .filter((name) => matches(pattern, name, spend))
          .flatMap((name) => check(inner, value[name], name)),
      ),
    additionalProperties(inner, value, { schema, say, check, spend }) {
      const patterns = Object.keys(schema.patternProperties ?? {});
      const others = lacking(schema.properties ?? {}, Object.keys(value)).filter(
        (name) => !patterns.some((pattern) => matches(pattern, name, spend)),
      );
      if (inner !== false || !others.length) {
        return others.flatMap((name) => check(inner, value[name], name));
      }
      const named = `${others.sort().map(shown).join(", ")} ${others.length > 1 ? "were" : "was"}`;
      return say(`Additional properties are not allowed (${named} unexpected)`);
    },
    propertyNames: (inner, value, { check }) =>
      Object.keys(value).flatMap((name) => check(inner, name)),
    minProperties: (n, value, { unless }) =>
      unless(Object.keys(value).length >= n, "does not have enough properties"),
    maxProperties: (n, value, { unless }) =>
      unless(Object.keys(value).length <= n, "has too many properties"),
    dependentRequired: (all, value, { say }) =>
      present(value, all).flatMap(([name, needed]) =>
        lacking(value, needed).flatMap((each) =>
          say(`${shown(each)} is a dependency of ${shown(name)}`),
        ),
      ),
    dependentSchemas: (all, value, { check }) =>
      present(value, all).flatMap(([, inner]) => check(inner)),
  },
};

const lacking = (value, names) => names.filter((name) => !Object.hasOwn(value, name));
const present = (value, all) => Object.entries(all).filter(([name]) => Object.hasOwn(value, name));
const tooShort = (least) => (least === 1 ? "should be non-empty" : "is too short");

function kindOf(value) {
  return value === null ? "null" : Array.isArray(value) ? "array" : typeof value;
}

function atMost(most, size, unit, say) {
  return size <= most ? [] : say(`It has ${counted(size)} ${unit}; the limit is ${counted(most)}`);
}

function pointedAt(root, pointer) {
  const steps = decodeURIComponent(pointer).split("/").slice(1);
  return peek(root, ...steps.map((step) => step.replaceAll("~1", "/").replaceAll("~0", "~")));
}

function shortened(message) {
  if (length(message) <= LONGEST_MESSAGE) return message;
  return `${cut(message, 0, 80)} ... ${cut(message, -80)}`;
}
