// The guard, inside DeepSeek Harness. It holds no rule: it tells `watchbill-hook` what happens, and
// does as that answers. With no answer, a tool call is denied and anything else ends the turn.

import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";

export const name = "watchbill-guard";

export function apply(ctx, config) {
  const seats = new WeakMap();

  // A subagent shares its parent's conversation. A fork has a parent too, but is one of its own.
  function seatOf(agent) {
    if (!seats.has(agent)) {
      const { id, origin, parentSession } = agent.session.header;
      const subagent = origin === "subagent";
      const parent = subagent && ctx.get("agents").get(parentSession);
      const conversation = parent
        ? seatOf(parent).conversation
        : { id: subagent ? parentSession : id, jobs: new Map(), queue: Promise.resolve() };
      seats.set(agent, { conversation, subagent, remarks: [], prolongedTurn: null });
    }
    return seats.get(agent);
  }

  // One conversation's events are told in order, so a job's end cannot arrive before its start.
  async function tell(agent, event, details) {
    const { conversation, subagent, remarks } = seatOf(agent);
    const question = {
      hook_event_name: event,
      session_id: conversation.id,
      cwd: folderOf(agent),
      subagent,
      ...details,
    };
    const asked = conversation.queue.then(() => ask(config, question));
    conversation.queue = asked.catch(() => {});
    const { denial, remark } = await asked;
    if (remark) remarks.push(remark);
    return denial;
  }

  function folderOf({ session }) {
    return ctx.get("workingDirectory")?.get(session) ?? session.header.cwd ?? process.cwd();
  }

  // Nothing waits for these. If one is lost, the list at the end of the turn puts it right.
  function track(agent, job, isRunning) {
    const { jobs } = seatOf(agent).conversation;
    if (isRunning) jobs.set(job.id, job);
    else jobs.delete(job.id);
    tell(agent, isRunning ? "JobStart" : "JobEnd", { job }).catch(() => {});
  }

  ctx.on("agent/created", async ({ agent, source }) => {
    if (seatOf(agent).subagent) return;
    const forkOf = source === "resume" ? undefined : agent.session.header.parentSession;
    await tell(agent, "SessionStart", { fork_of: forkOf });
    agent.ctx.effect(() => () => tell(agent, "SessionEnd").catch(() => {}));
  });

  ctx.on("agent/pre-step", async ({ agent, messages }, next) => {
    if (messages.length > 0) await tell(agent, "Messages", { messages });
    const decision = await next();
    const { remarks } = seatOf(agent);
    if (decision.kind !== "enter" || remarks.length === 0) return decision;
    return { ...decision, messages: [...decision.messages, notice(remarks.splice(0).join("\n"))] };
  });

  const beforeTool = async (call, next) => {
    if (!call.agent) return next(); // The host's own call, which no model asked for.
    const details = { tool_name: call.name, tool_input: call.arguments };
    const reason = await tell(call.agent, "PreToolUse", details).catch((error) => error.message);
    return reason ? { kind: "deny", reason } : next();
  };
  // First, because a plugin that allows a call need not pass it on.
  ctx.on("tools/pre-execute", beforeTool, { prepend: true });

  ctx.on("agent/turn-stopping", async ({ agent, turn }) => {
    const seat = seatOf(agent);
    if (seat.subagent) return;
    const duty = await tell(agent, "Stop", {
      jobs: [...seat.conversation.jobs.values()],
      last_message: agent.session.deriveMessages().findLast(({ role }) => role === "assistant"),
      prolonged: seat.prolongedTurn === turn,
    });
    if (duty) {
      seat.prolongedTurn = turn;
      agent.steer(notice(duty));
    }
  });

  ctx.on("agent/status", ({ agent, status }) => {
    const job = { id: agent.id, kind: "subagent" };
    if (seatOf(agent).subagent) track(agent, job, status === "running");
  });

  ctx.inject(["jobs", "agents"], ({ jobs, agents }) => {
    jobs.events.subscribe({ owners: "all" }, ({ type, job }) => {
      const owner = (type === "registered" || type === "settled") && agents.get(job.owner);
      if (owner) track(owner, { id: job.id, kind: job.kind }, type === "registered");
    });
  });

  // The agent loop is configured to need this, so it cannot start if the lines above did not run.
  ctx.provide("watchbillGuard", {});
}

function ask({ command: [program, ...args], timeoutMs }, question) {
  return new Promise((resolve, reject) => {
    const options = { cwd: "/", timeout: timeoutMs, killSignal: "SIGKILL" };
    const child = execFile(program, args, options, (failure, output) => {
      const answer = failure ? null : parse(output);
      if (typeof answer?.denial === "string") return resolve(answer);
      const cause = failure?.code ?? failure?.signal ?? "unreadable";
      const remedy = "Ask the owner to run `watchbill doctor`.";
      reject(new Error(`Watchbill's guard gave no answer (${cause}), so nothing may run. ${remedy}`));
    });
    child.stdin.on("error", () => {}); // It left without reading, which the callback reports.
    child.stdin.end(JSON.stringify(question));
  });
}

function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

function notice(text) {
  return {
    id: randomUUID(),
    role: "user",
    content: [{ type: "text", text }],
    source: { kind: "watchbill", form: "notice", summary: text.split("\n")[0].slice(0, 120) },
  };
}
