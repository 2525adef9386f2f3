// Pure functions from JSON to JSON that any program may apply between calls.

import { same } from "./contracts.mjs";
import { strip } from "./text.mjs";

export const make_object = ({ fields }) => fields;
export const equals = ({ left, right }) => same(left, right);
export const is_empty = ({ value }) => !(typeof value === "string" ? strip(value) : value).length;
export const is_present = ({ value }) => value !== null;
export const or_default = ({ value, default: otherwise }) => value ?? otherwise;

export function select_fields({ rows, fields }) {
  return rows.map((row) => Object.fromEntries(fields.map((field) => [field, row[field]])));
}

export function filter_rows({ rows, field, equals: wanted }) {
  return rows.filter((row) => same(row[field], wanted));
}

/** With `order`, a value that is not in it counts as coming after all that are. */
export function stable_sort({ rows, by, order, descending }) {
  function keyOf(value) {
    if (order) return [[...order, value].findIndex((each) => same(each, value))];
    return typeof value === "string" ? [...value].map((each) => each.codePointAt(0)) : [value];
  }
  return rows
    .map((row) => ({ row, key: keyOf(row[by]) }))
    .sort((a, b) => (descending ? compare(b.key, a.key) : compare(a.key, b.key)))
    .map(({ row }) => row);
}

function compare(left, right) {
  const at = left.findIndex((each, index) => each !== right[index]);
  return at < 0 || at === right.length ? left.length - right.length : left[at] - right[at];
}

export function gather_answers({ answers }) {
  const [rows, failed] = [[], []];
  answers.forEach((answer, index) => {
    const reason = whyFailed(answer);
    if (reason) failed.push({ position: index + 1, item: answer.item, reason });
    else rows.push({ ...answer.value, item: answer.item });
  });
  return { rows, failed };
}

/** Why one row of a map has no value. */
export function whyFailed({ value, error }) {
  return value === null ? error || "There is no answer." : null;
}
