// What a script runs on: bounded calls of the engine's `agent`, checks, and one way to end.
//
// - A call is counted before it is made, and none is made past the limit.
// - A batch is awaited whole, and an item that fails keeps its place.
// - No answer is asked for twice or repaired. Each is validated here, whatever the engine promised.

import { Stop, violations } from "./contracts.mjs";
import { coverageOf } from "./coverage.mjs";
import { counted, jsonLine } from "./text.mjs";

const NO_ANSWER = "The model gave no answer that fits the schema.";
const MAX_VALUE_SIZE = 32_000_000;

/** Something broke its schema or a check, which ends the program as a business failure. */
export class Rejected extends Error {
  constructor(message, status = "invalid_output") {
    super(message);
    this.status = status;
  }
}

/** A script's value: its result with its checks and coverage, or what stopped it. */
export async function execute({ run, maxCalls, takesMaterials }, inputs, agent) {
  await null; // The engine allows only five seconds before the first await.
  const runtime = new Runtime(agent, maxCalls);
  try {
    const result = await run(runtime, inputs).catch((error) => {
      if (!(error instanceof Rejected)) throw error;
      return { status: error.status, value: null, message: error.message };
    });
    const coverage = coverageOf(runtime.maps, takesMaterials ? inputs.materials : []);
    return { result, coverage, checks: runtime.checks };
  } catch (error) {
    if (!(error instanceof Stop)) throw error;
    return { failure: error.failure, checks: runtime.checks };
  }
}

class Runtime {
  checks = [];
  maps = new Map();
  #agent;
  #callsLeft;

  constructor(agent, maxCalls) {
    this.#agent = agent;
    this.#callsLeft = maxCalls;
  }

  /** One call, whose valid answer the program needs in order to go on. */
  async agent(task, inputs) {
    const { value, error } = await this.#askInParts(task, partsOf(task, inputs), task.name);
    if (error === NO_ANSWER) {
      throw new Stop("no-answer", `${task.name}: ${error}`, "Run it again, or use another model.");
    }
    this.check(`${task.name}_schema`, error ? [error] : []);
    return value;
  }

  /** One call for each item. A row has its `item`, and `value` and `error`, one being null. */
  async agentMap(task, items, inputsOf, { bound, batchSize }) {
    const { name } = task;
    if (items.length > bound) {
      const problem = `${name} has ${items.length} items; the limit is ${bound}.`;
      this.check(`${name}_bound`, [problem], "too_many_items");
    }
    const eachParts = items.map((item) => partsOf(task, inputsOf(item)));
    const parts = eachParts.flat().length;
    if (task.fit && parts + task.callsAfter > this.#callsLeft) {
      const problem = `${name} has ${parts} parts, and ${this.#callsLeft} calls are left.`;
      throw new Rejected(problem, "too_large");
    }
    const rows = [];
    while (rows.length < items.length) {
      const first = rows.length;
      const batch = eachParts
        .slice(first, first + batchSize)
        .map((each, at) =>
          this.#askInParts(task, each, `${name} ${first + at + 1}/${items.length}`),
        );
      for (const settled of await Promise.allSettled(batch)) {
        if (settled.status === "rejected") throw settled.reason;
        rows.push({ item: items[rows.length], ...settled.value });
      }
    }
    this.maps.set(name, rows);
    return rows;
  }

  /** Record a check, and end the program if it found a problem. One with parts names them. */
  check(name, found, status, message = "") {
    const parts = Array.isArray(found) ? [[name, found]] : Object.entries(found);
    this.checks.push(...parts.map(([name, problems]) => ({ name, problems })));
    const problems = parts.flatMap(([, each]) => each);
    if (problems.length) throw new Rejected([message, ...problems].join(" ").trim(), status);
  }

  /** The result, provided that it is no success or that its value fits the contract. */
  finish(status, value, message, contract) {
    requireSmall(value, "The result");
    if (status === "succeeded") this.check("output_contract", violations(contract, value));
    return { status, value, message };
  }

  /** One answer from those of all parts. If any part has none, there is none. */
  async #askInParts(task, parts, label) {
    const values = [];
    for (const [at, part] of parts.entries()) {
      const name = parts.length > 1 ? `${label}, part ${at + 1}` : label;
      const value = await this.#ask(task, part, name);
      if (value === null) return { value, error: NO_ANSWER };
      const faults = violations(task.schema, value).join("; ");
      if (faults) return { value: null, error: `The answer does not fit its schema: ${faults}.` };
      values.push(value);
    }
    return { value: values.reduce(joined), error: null };
  }

  #ask({ prompt, schema }, inputs, label) {
    if (this.#callsLeft === 0) {
      throw new Stop("call-limit", "The workflow has made all its agent calls.", "Give less.");
    }
    requireSmall(inputs, `The input of ${label}`);
    this.#callsLeft--;
    // Each input is one line of JSON, so that no text can pose as another part.
    const lines = Object.entries(inputs).map(([name, value]) => `${name}: ${jsonLine(value)}`);
    return this.#agent([...lines, "", prompt].join("\n"), { label, schema });
  }
}

const partsOf = (task, inputs) => task.fit?.(inputs) ?? [inputs];

/** Two answers as one. Lists are joined, and of anything else the first stands. */
function joined(first, second) {
  const lists = Object.entries(first)
    .filter(([name, each]) => Array.isArray(each) && Array.isArray(second[name]))
    .map(([name, each]) => [name, [...each, ...second[name]]]);
  return { ...second, ...first, ...Object.fromEntries(lists) };
}

/** Steps can hold one value thousands of times over, which is free until it is written out. */
function requireSmall(value, what) {
  const pending = [value];
  let size = 0;
  while (pending.length) {
    const each = pending.pop();
    if (each !== null && typeof each === "object") {
      for (const part of Array.isArray(each) ? each : Object.entries(each).flat())
        pending.push(part);
    }
    size += 4 + (typeof each === "string" ? each.length : 0);
    if (size > MAX_VALUE_SIZE) {
      throw new Rejected(`${what} has over ${counted(MAX_VALUE_SIZE)} characters.`, "too_large");
    }
  }
}
