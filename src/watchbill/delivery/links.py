"""Which page of the console a message concerns. A link to one grants nothing."""

from urllib.parse import quote

from watchbill.delivery.messages import MessageKind


def page_of(kind: MessageKind, about: str, sender_id: str) -> str:
    """The path of the page where the owner can settle it."""
    topic = quote(about.partition("#")[0], safe="")
    match kind:
        case MessageKind.RESULT:
            return f"/runs/{topic}"
        case MessageKind.PROPOSAL:
            return f"/proposals/{topic}"
        case MessageKind.INCIDENT:
            return f"/automations/{topic}"
    notices = {
        "runbooks": f"/runbooks/{topic}",
        "learning": "/guidance",
        "goals": "/goals",
        "deliveries": "/deliveries",
    }
    return notices.get(sender_id, "/inbox")
