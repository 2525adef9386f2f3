// A Watchbill preset: one of the host's as this profile has it now, with Watchbill's rows added.

export const name = "watchbill-preset";
export const inject = ["agentPresets", "loader"];

export async function apply(ctx, { base, ...config }) {
  const row = [...ctx.loader.entries()].find(({ options }) => options.id === `preset-${base}`);
  if (!row) throw new Error(`This profile has no ${base} preset for Watchbill's to extend.`);
  const plugins = [...structuredClone(row.options.config.plugins), ...config.plugins];
  const unregister = await ctx.agentPresets.register({ ...config, plugins });
  ctx.effect(() => unregister);
}
