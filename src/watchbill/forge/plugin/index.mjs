// A workflow as a plugin of DeepSeek Harness: one tool and its skill. It needs nothing but Node.
//
// A call is owned from before its first await until its record is written. Unloading admits no
// more calls, cancels those that are owned, and waits for them before any listener is removed.

import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";

import { normalise } from "./inputs.mjs";
import { Records } from "./records.mjs";
import { Run } from "./run.mjs";
import { confineSubagents } from "./subagents.mjs";

const read = (name) => readFileSync(new URL(name, import.meta.url), "utf8");
const manifest = JSON.parse(read("manifest.json"));
const workflow = {
  ...JSON.parse(read("workflow.json")),
  id: manifest.id,
  name: JSON.parse(read("package.json")).name,
  script: read("workflow.js"),
  normalise,
  candidate: createHash("sha256")
    .update(JSON.stringify(manifest, Object.keys(manifest).sort()))
    .digest("hex"),
};

export const { name } = workflow;
export const inject = ["tools", "skills", "workflowEngine"];

export async function apply(ctx, { dataDir, timeoutSeconds } = {}) {
  if (timeoutSeconds !== undefined && !(timeoutSeconds > 0 && timeoutSeconds <= 2_000_000)) {
    throw new Error(`${name}: give timeoutSeconds as a number of seconds, up to 2,000,000.`);
  }
  const records = new Records(workflow, dataDir);
  await records.open();
  const owned = new Map();
  let isAccepting = true;

  ctx.effect(function* () {
    yield* confineSubagents(ctx, workflow, () => [...owned.keys()]);
    yield async () => {
      isAccepting = false;
      for (const run of owned.keys()) run.cancel("unloaded", "The plugin was unloaded.");
      await Promise.allSettled(owned.values());
    };
  });

  ctx.tools.register({
    name: workflow.tool,
    description: workflow.description,
    parameters: workflow.parameters,
    output: {
      schema: { type: "object" },
      render: (_inputs, result) => [{ type: "text", text: JSON.stringify(result) }],
    },
    execute(inputs, { agent, signal }) {
      if (!isAccepting) throw new Error(`${name} is being unloaded.`);
      if (!agent) throw new Error(`${name} runs under the model of an agent, so one must call it.`);
      const run = new Run(workflow, records, inputs);
      const settled = run.settle(ctx.workflowEngine, agent, signal, timeoutSeconds);
      owned.set(run, settled);
      return settled.finally(() => owned.delete(run));
    },
  });

  ctx.skills.register({
    name: workflow.id,
    description: workflow.description,
    source: "runtime",
    content: read("SKILL.md").replace(/^---\n.*?\n---\n/s, ""),
  });
}
