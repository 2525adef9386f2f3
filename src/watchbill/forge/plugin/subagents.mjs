// The engine gives a subagent its caller's tools, and as many requests as it likes. Ours read
// materials that anyone may have written, so each gets one request, and no tool but its answer.

const ANSWER_TOOL = "structured_output";

/** Yields a disposer for each listener. */
export function* confineSubagents(ctx, workflow, ownedRuns) {
  const requestsLeft = new Map();
  const runOf = ({ id }) => ownedRuns().find((run) => run.engineId === id);

  yield ctx.on("agent/created", ({ agent }) => {
    if (!ownedRuns().length || !labelOf(agent)?.startsWith(`${workflow.name} child `)) return;
    const { tools } = agent.ctx;
    tools.presentAs("native"); // Or under the PTC preset it would answer through `run_code`.
    tools.restrict({ allow: [] });
    tools.guard(({ name }) => (name === ANSWER_TOOL ? undefined : "This task has no tools."));
    // A restriction misses a tool that is registered for one agent alone, as `subagent` is.
    agent.ctx.on("system-prompt/assemble", async (_assembly, _context, next) => {
      const assembly = await next();
      return { ...assembly, tools: assembly.tools.filter(({ name }) => name === ANSWER_TOOL) };
    });
    requestsLeft.set(agent.id, 1);
  });

  yield ctx.on("agent/pre-step", ({ agent }, next) => {
    if (requestsLeft.get(agent.id) === 0) return { kind: "reject" };
    if (requestsLeft.has(agent.id)) requestsLeft.set(agent.id, 0);
    return next();
  });

  yield ctx.on("workflow/agent-start", (info, { childId }) => {
    if (requestsLeft.has(childId)) return;
    runOf(info)?.cancel("unconfined", "This version of DSH left a subagent its tools.");
  });

  yield ctx.on("workflow/agent-end", (info, call) => {
    runOf(info)?.noteCall(call);
    requestsLeft.delete(call.childId);
  });
}

function labelOf({ session }) {
  return session.ownEvents().find(({ type }) => type === "subagent/descriptor")?.data.label;
}
