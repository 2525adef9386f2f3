"""A message as EML or Outlook's MSG: who wrote to whom and when, its body, and its attachments."""

from collections.abc import Iterator, Mapping
from email import message_from_bytes, policy
from email.message import EmailMessage
from pathlib import Path

from .markup import pieces_of
from .pieces import Encrypted, Pieces, Unread, one_line
from .webpages import shown

_ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")


def read_eml(path: Path) -> Pieces:
    data = path.read_bytes().removeprefix(b"\xef\xbb\xbf").lstrip()
    yield from _message(message_from_bytes(data, policy=policy.default))


def read_msg(path: Path) -> Pieces:
    from oxmsg import Message

    message = Message.load(str(path))
    recipients = [f"{each.name} <{each.email_address}>" for each in message.recipients]
    headers = {"From": message.sender, "To": ", ".join(recipients), "Date": message.sent_date}
    yield from _heading(message.subject, headers)
    if html := message.html_body:
        yield from pieces_of(shown(html))
    elif body := message.body:
        yield body.replace("\0", "")
    else:
        yield Unread("object", "the message's body")
    for number, attachment in enumerate(message.attachments, start=1):
        yield Unread("attachment", attachment.file_name or str(number))


def _message(message: EmailMessage) -> Pieces:
    if message.get_content_type() in _ENCRYPTED:
        raise Encrypted
    headers = {name: message[name] for name in ("From", "To", "Cc", "Date")}
    yield from _heading(message["Subject"] or "", headers)
    for part in _parts(message):
        kind = part.get_content_type()
        if kind == "message/rfc822":
            yield from _message(part.get_content())
        elif part.is_attachment() or kind not in ("text/plain", "text/html"):
            yield Unread("attachment", part.get_filename() or kind)
        elif kind == "text/html":
            yield from pieces_of(shown(_text(part)))
        else:
            yield _text(part)


def _parts(part: EmailMessage) -> Iterator[EmailMessage]:
    """Of alternatives, HTML is what the recipient saw, and it has the tables' rows."""
    if part.get_content_maintype() != "multipart":
        yield part
        return
    inner = [each for each in part.iter_parts() if isinstance(each, EmailMessage)]
    if part.get_content_subtype() == "alternative":
        readable = [each for each in inner if each.get_body(("html", "plain")) is not None]
        inner = readable[-1:] or inner
    for each in inner:
        yield from _parts(each)


def _text(part: EmailMessage) -> str:
    import webencodings

    # Mail programs, like web sites, write a wider encoding under an older name.
    encoding = webencodings.lookup(part.get_content_charset("utf-8"))
    data = part.get_payload(decode=True)
    return str(webencodings.decode(data, encoding or "utf-8")[0])


def _heading(subject: str, headers: Mapping[str, object]) -> Iterator[str]:
    def tidy(value: object) -> str:
        return one_line(str(value).replace("\0", ""))  # Some MSG files end each text with one.

    if tidy(subject):
        yield f"# {tidy(subject)}"
    yield "\n".join(f"{name}: {tidy(value)}" for name, value in headers.items() if value)
