// Offers the tools of Watchbill's MCP servers. The host's own MCP client would start each server
// once, in the folder where the host started. Here each conversation's workspace gets its own.

import { Server } from "./mcp.mjs";

export const name = "watchbill-tools";
export const inject = ["tools", "watchbillGuard"];

const MAX_NAME_LENGTH = 64;
const TEXT = {
  schema: { type: "string" },
  render: (_arguments, text) => [{ type: "text", text }],
};

export async function apply(ctx, launches) {
  await Promise.all(Object.entries(launches).map((entry) => offer(ctx, ...entry)));
}

async function offer(ctx, serverName, launch) {
  const servers = new Map();
  ctx.effect(() => () => servers.forEach((server) => server.close()));

  function serverIn(workspace = process.cwd()) {
    if (!servers.get(workspace)?.isOpen) servers.set(workspace, new Server(launch, workspace));
    return servers.get(workspace);
  }

  const { tools } = await serverIn().request("tools/list", {});
  for (const tool of tools) {
    ctx.tools.register({
      name: `mcp__${serverName}__${tool.name}`.slice(0, MAX_NAME_LENGTH),
      description: tool.description,
      parameters: tool.inputSchema,
      output: TEXT,
      async execute(given, { agent, signal }) {
        // The folder that the owner opened, and not one that the model has moved to since.
        const server = serverIn(agent?.session.header.cwd);
        const call = { name: tool.name, arguments: given };
        const { content, isError } = await server.request("tools/call", call, signal);
        const text = content.map((block) => block.text).join("\n");
        if (isError) throw new Error(text);
        return text;
      },
    });
  }
}
