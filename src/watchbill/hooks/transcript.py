"""Claude Code's transcript, the only place where it says who wrote a prompt.

A prompt that the model scheduled reaches the hook exactly like a typed one. Its row here differs,
and is written after that hook and before the next tool call.
"""

import json


def typed_by_a_person(path: str, prompt_id: str) -> str | None:
    """The prompt's text, if the row that opened its turn says that a person typed it."""
    needle = prompt_id.encode()
    try:
        with open(path, "rb") as transcript:
            rows = (json.loads(line) for line in transcript if needle in line)
            opening = (
                r for r in rows if r.get("type") == "user" and r.get("promptId") == prompt_id
            )
            row = next(opening, None)
    except (OSError, ValueError):
        return None
    if not row or row.get("turnOrigin") != "human" or row.get("isMeta") or row.get("isSidechain"):
        return None
    content = row["message"]["content"]
    return content if isinstance(content, str) else "".join(b.get("text", "") for b in content)
