// Counting what a program had answers on, from the rows of its maps, so that no spec can hide a gap.

export function coverageOf(maps, materials) {
  const names = materials.map(({ id }) => id);
  const errors = new Map();
  for (const [step, rows] of maps) {
    rows.forEach(({ item, error }, index) => {
      const name = materialOf(item, names) ?? `${step} ${index + 1}`;
      errors.set(name, errors.get(name) ?? error);
    });
  }
  if (!maps.size || names.some((name) => errors.has(name))) {
    const reason = maps.size ? "The workflow passed over it." : null;
    for (const name of names.filter((each) => !errors.has(each)).sort()) errors.set(name, reason);
  }
  const missing = [...errors].flatMap(([item, reason]) => (reason ? [{ item, reason }] : []));
  const withBlanks = materials.filter(({ blankPages }) => blankPages.length);
  const areAll = names.length === errors.size && names.every((name) => errors.has(name));
  return {
    used: errors.size - missing.length,
    total: errors.size,
    of_materials: names.length > 0 && areAll,
    missing,
    blank_pages: Object.fromEntries(withBlanks.map(({ id, blankPages }) => [id, blankPages])),
  };
}

/** The material that an item is, or that it is an earlier map's answer on. */
function materialOf(item, names) {
  if (item === null || typeof item !== "object") return null;
  return names.includes(item.id) ? item.id : materialOf(item.item, names);
}
