// The Watchbill preset: the standard one as this profile has it now, with Watchbill's rows added.

export const name = "watchbill-preset";
export const inject = ["agentPresets", "loader"];

export async function apply(ctx, config) {
  const standard = [...ctx.loader.entries()].find((row) => row.options.id === "preset-standard");
  if (!standard) throw new Error("This profile has no standard preset for Watchbill's to extend.");
  const plugins = [...structuredClone(standard.options.config.plugins), ...config.plugins];
  const unregister = await ctx.agentPresets.register({ ...config, plugins });
  ctx.effect(() => unregister);
}
