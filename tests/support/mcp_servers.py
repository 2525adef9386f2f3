"""The small server of tests/agents/tools, as `lab` in a job's `.mcp.json`."""

import json
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "agents/tools/mcp_server.py"
LAB = {"command": sys.executable, "args": ["-S", str(SCRIPT)]}


def mcp_json(folder, **servers):
    """Write the file, and return the key that names it."""
    path = folder / ".mcp.json"
    path.write_text(json.dumps({"mcpServers": servers or {"lab": LAB}}, indent=2))
    return {"mcp_config": str(path)}
