"""The moments of a plugin's run at which the real engine cannot be stopped or made to fail."""

import json
import subprocess
from importlib.resources import files

import pytest

pytestmark = pytest.mark.slow

DRIVER = """
const [plugin, folder, moment] = process.argv.slice(1);
const { Run } = await import(`${plugin}/run.mjs`);
const { Records } = await import(`${plugin}/records.mjs`);
const caller = new AbortController();
const at = (now) => now === moment && caller.abort();
function normalise(inputs) {
  if (moment === "bad-input") throw { failure: { code: "no-topic" } };
  return inputs;
}
const workflow = { id: "sample", candidate: "c", maxCalls: 3, normalise };
const records = new (class extends Records {
  begin = (...given) => (at("recording"), super.begin(...given));
  saveResult(...given) {
    at("writing");
    return moment === "disk-full" ? Promise.reject(new Error("Full.")) : super.saveResult(...given);
  }
})(workflow, folder);
const value = { result: { status: "succeeded", value: 1 }, checks: [] };
let cap = null;
function start({ maxTotalAgents }) {
  cap = maxTotalAgents;
  async function dispose() {
    at("disposing");
    if (moment === "dispose-fails") throw new Error("Stuck.");
  }
  return { result: Promise.resolve({ stopReason: "completed", value }), dispose };
}
at("start");
const result = await new Run(workflow, records, {}).settle({ start }, {}, caller.signal);
console.log(JSON.stringify({ ...result, cap }));
"""


@pytest.mark.parametrize(
    ("moment", "expected"),
    [
        ("never", {"status": "succeeded", "cap": 3, "usage": None}),
        ("bad-input", {"status": "failed", "failure": {"code": "no-topic"}, "cap": None}),
        ("start", {"status": "cancelled", "cap": None}),
        ("recording", {"status": "cancelled", "cap": None}),
        ("disposing", {"status": "cancelled", "engine": "completed", "late_cancel": None}),
        ("writing", {"status": "succeeded", "late_cancel": "cancelled"}),
        ("dispose-fails", {"status": "succeeded", "cleanup_errors": ["Error: Stuck."]}),
        ("disk-full", {"status": "failed", "business_status": "succeeded", "outputs": []}),
    ],
)
def test_the_status_is_decided_once_and_stored_as_it_is_returned(tmp_path, moment, expected):
    plugin = files("watchbill.forge") / "plugin"
    command = ["node", "--input-type=module", "--eval", DRIVER, plugin, tmp_path, moment]

    returned = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    stored = json.loads((tmp_path / "runs" / returned["run_id"] / "run.json").read_text())
    assert returned.items() >= expected.items()
    assert returned.items() >= stored.items()
