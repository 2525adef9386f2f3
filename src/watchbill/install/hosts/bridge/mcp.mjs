// As much of an MCP client as Watchbill's own servers need: requests on standard input and output.

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

const IDLE_MS = 5 * 60 * 1000;
const START_MS = 60 * 1000;
const GREETING = {
  protocolVersion: "2025-06-18",
  capabilities: {},
  clientInfo: { name: "watchbill-bridge", version: "1" },
};

export class Server {
  isOpen = true;
  #child;
  #ready;
  #idle;
  #lastId = 0;
  #waiting = new Map();

  constructor({ command, args, env }, workspace) {
    let complaint = "";
    this.#child = spawn(command, args, { cwd: workspace, env: { ...process.env, ...env } });
    this.#child.stderr.on("data", (data) => (complaint = (complaint + data).slice(-1000)));
    this.#child.stdin.on("error", () => {}); // It has ended, which "close" reports.
    this.#child.on("error", (error) => this.#ended(error.message));
    this.#child.on("close", () => this.#ended(complaint));
    createInterface({ input: this.#child.stdout }).on("line", (line) => this.#receive(line));
    this.#ready = this.#greet();
  }

  async request(method, params, signal) {
    await this.#ready;
    return this.#exchange(method, params, signal);
  }

  // A server cancels its work and exits when its input closes.
  close() {
    this.isOpen = false;
    clearTimeout(this.#idle);
    this.#child.stdin.end();
  }

  async #greet() {
    try {
      await this.#exchange("initialize", GREETING, AbortSignal.timeout(START_MS));
    } catch (error) {
      this.close();
      throw error;
    }
    this.#send({ method: "notifications/initialized" });
  }

  async #exchange(method, params, signal) {
    signal?.throwIfAborted();
    if (!this.isOpen) throw new Error("Watchbill's server has stopped. Try once more.");
    const id = ++this.#lastId;
    const answer = Promise.withResolvers();
    const cancel = () => {
      this.#send({ method: "notifications/cancelled", params: { requestId: id } });
      answer.reject(signal.reason);
    };
    clearTimeout(this.#idle);
    this.#waiting.set(id, answer);
    signal?.addEventListener("abort", cancel);
    this.#send({ id, method, params });
    try {
      return await answer.promise;
    } finally {
      signal?.removeEventListener("abort", cancel);
      this.#waiting.delete(id);
      if (this.#waiting.size === 0) this.#idle = setTimeout(() => this.close(), IDLE_MS).unref();
    }
  }

  #send(message) {
    this.#child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  }

  #receive(line) {
    try {
      const { id, result, error } = JSON.parse(line);
      if (error) this.#waiting.get(id)?.reject(new Error(error.message));
      else this.#waiting.get(id)?.resolve(result);
    } catch {
      // A stray line is no answer, and must not bring the host down.
    }
  }

  #ended(complaint) {
    this.close();
    const error = new Error(`Watchbill's server stopped. ${complaint}`.trim());
    this.#waiting.forEach((answer) => answer.reject(error));
  }
}
