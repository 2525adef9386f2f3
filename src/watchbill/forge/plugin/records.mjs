// What the plugin keeps: a folder for each run, and when it was first loaded and first succeeded.
// A file is written whole under another name and then renamed, so no reader sees half of one.

import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, readFile, readdir, rename, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";

export class Records {
  #runs;
  #facts;

  constructor({ id, candidate }, dataDir) {
    const home = process.env.DSH_HOME || join(homedir(), ".dsh");
    const folder = resolve(dataDir ?? join(home, "workflows", id));
    this.#runs = join(folder, "runs");
    this.#facts = join(folder, "packages", candidate);
  }

  /** A folder that cannot be used fails each call, where it is seen, and not the host's start. */
  async open() {
    await this.#note("installation.json", {});
    for (const run_id of await readdir(this.#runs).catch(() => [])) {
      await this.#markIfInterrupted(this.#file({ run_id }, "run.json")).catch(() => {});
    }
  }

  async begin(record, inputs) {
    await save(this.#file(record, "input.json"), inputs);
    await save(this.#file(record, "run.json"), { ...record, pid: process.pid });
  }

  saveResult(record, value) {
    return save(this.#file(record, "result.json"), { ...record, value });
  }

  async end(record) {
    await save(this.#file(record, "run.json"), record);
    const { status, run_id } = record;
    if (status === "succeeded") await this.#note("verification.json", { run_id });
  }

  outputsOf(record) {
    return [this.#file(record, "result.json")].filter(existsSync);
  }

  #file({ run_id }, name) {
    return join(this.#runs, run_id, name);
  }

  async #note(name, fact) {
    const [file, at] = [join(this.#facts, name), new Date().toISOString()];
    if (!existsSync(file)) await save(file, { at, ...fact }).catch(() => {});
  }

  async #markIfInterrupted(file) {
    const { pid, ...record } = JSON.parse(await readFile(file, "utf8"));
    if (record.status === "running" && !isAlive(pid)) {
      await save(file, { ...record, status: "interrupted" });
    }
  }
}

async function save(file, value) {
  const draft = `${file}.${randomUUID()}`;
  await mkdir(dirname(file), { recursive: true, mode: 0o700 });
  await writeFile(draft, `${JSON.stringify(value, null, 2)}\n`, { mode: 0o600, flush: true });
  await rename(draft, file);
}

function isAlive(pid) {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return error.code === "EPERM";
  }
}
