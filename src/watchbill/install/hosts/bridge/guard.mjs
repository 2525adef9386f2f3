// The guard, inside DeepSeek Harness. It holds no rule: it tells `watchbill-hook` what happens, and
// does as that answers. With no answer, a tool call is denied and anything else ends the turn.

import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

export const name = "watchbill-guard";

const WATCH_MS = 2000;
const SETTLE_MS = 10000;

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
    const answer = await asked;
    if (answer.remark) remarks.push(answer.remark);
    return answer;
  }

  function folderOf({ session }) {
    return ctx.get("workingDirectory")?.get(session) ?? session.header.cwd ?? process.cwd();
  }

  // Nothing waits for these. If one is lost, the list at the end of the turn puts it right.
  function track(agent, job, isRunning) {
    const { jobs } = seatOf(agent).conversation;
    if (isRunning) jobs.set(job.id, { ...job, owner: agent.id });
    else jobs.delete(job.id);
    tell(agent, isRunning ? "JobStart" : "JobEnd", { job }).catch(() => {});
    if (isRunning) watch(seatOf(agent).conversation);
  }

  // How the runbooks stand for this agent. With no answer, nothing changes: its calls are denied.
  async function look(agent, tools = []) {
    const outlook = await tell(agent, "Outlook", { tools }).catch(() => null);
    const { conversation, subagent, remarks } = seatOf(agent);
    if (!outlook || subagent) return outlook;
    conversation.governed = outlook.governed ? agent : null;
    if (outlook.stop_jobs && conversation.jobs.size > 0) {
      const jobs = [...conversation.jobs.values()];
      const stopped = Promise.allSettled(jobs.map(stop));
      await Promise.race([stopped, sleep(SETTLE_MS, null, { ref: false })]);
      remarks.push(`Watchbill stopped this work: ${jobs.map(({ id }) => id).join(", ")}.`);
    }
    watch(conversation);
    return outlook;
  }

  async function stop({ id, owner }) {
    if (id === owner) {
      const subagent = ctx.get("agents").get(id);
      subagent.cancel({ kind: "parent" });
      await subagent.whenIdle();
    } else {
      ctx.get("jobs").kill(id, owner, "The runbook is no longer executing.");
      await ctx.get("jobs").wait(id, SETTLE_MS, owner);
    }
  }

  // A pause from elsewhere, and the Finish Gate, come while the agent takes no step.
  async function watch(conversation) {
    if (conversation.isWatched) return;
    conversation.isWatched = true;
    while (conversation.governed && conversation.jobs.size > 0) {
      await sleep(WATCH_MS, null, { ref: false });
      if (conversation.governed) await look(conversation.governed);
    }
    conversation.isWatched = false;
  }

  // Under PTC the only tool is `run_code`, which a pause denies, so the tools that it allows are
  // offered directly. The list is made before this is called, and so is made again after a change.
  const beforeStep = async ({ tools }, context, next) => {
    const { agent } = context;
    const names = tools.map(({ name }) => name);
    const outlook = agent && (await look(agent, names));
    if (!outlook) return next();
    const seat = seatOf(agent);
    if (outlook.fenced && !seat.backToCode && names.includes("run_code")) {
      seat.backToCode = agent.ctx.get("tools").presentAs("native");
    } else if (!outlook.fenced && seat.backToCode) {
      await seat.backToCode();
      seat.backToCode = null;
    } else if (seat.backToCode && outlook.usable) {
      const assembly = await next();
      const isUsable = ({ name }) => outlook.usable.includes(name);
      return { ...assembly, tools: assembly.tools.filter(isUsable) };
    } else {
      return next();
    }
    return ctx.get("systemPrompt").assemble(context);
  };
  ctx.on("system-prompt/assemble", beforeStep, { prepend: true });

  ctx.on("agent/created", async ({ agent, source }) => {
    if (seatOf(agent).subagent) return;
    const forkOf = source === "resume" ? undefined : agent.session.header.parentSession;
    await tell(agent, "SessionStart", { fork_of: forkOf });
    agent.ctx.effect(() => () => {
      seatOf(agent).conversation.governed = null;
      return tell(agent, "SessionEnd").catch(() => {});
    });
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
    const reason = await tell(call.agent, "PreToolUse", details).then(
      ({ denial }) => denial,
      (error) => error.message,
    );
    // One program under PTC can begin a runbook, start a job and finish, with no step between.
    const { jobs, governed } = seatOf(call.agent).conversation;
    if (jobs.size > 0 && !governed) await look(call.agent);
    return reason ? { kind: "deny", reason } : next();
  };
  // First, because a plugin that allows a call need not pass it on.
  ctx.on("tools/pre-execute", beforeTool, { prepend: true });

  ctx.on("agent/turn-stopping", async ({ agent, turn }) => {
    const seat = seatOf(agent);
    if (seat.subagent) return;
    const { denial: duty } = await tell(agent, "Stop", {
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
