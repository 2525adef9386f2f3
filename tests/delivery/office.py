"""Posting messages and looking at what became of them, in a few words."""

from watchbill.config.policy import SubjectKind
from watchbill.delivery import outbox, review, routes
from watchbill.delivery.backlog import backlog
from watchbill.delivery.courier import Courier
from watchbill.delivery.messages import Message, MessageKind
from watchbill.policy import audit, owners
from watchbill.policy.rules import Subject

SENDER = Subject(SubjectKind.AUTOMATION, "log-watch", "/srv/app")

DENY_OPS = """
[[rules]]
effect = "deny"
actions = ["send"]
resource = { kind = "channel", id = "ops" }
"""


class Office:
    def __init__(self, instance, configure, receiver):
        self.instance = instance
        self.courier = Courier(instance)
        self._configure = configure
        self._receiver = receiver
        self.configure()
        self.secrets(CHAT_URL=receiver.apprise_url)

    def configure(self, more="", *, url=None, ops="", chat=""):
        self._configure(
            f'[channels.ops]\nwebhook = "{url or self._receiver.url}"\n{ops}\n'
            f'[channels.chat]\napprise_env = "CHAT_URL"\n{chat}\n{more}'
        )

    def secrets(self, **values):
        lines = [f"{name}='{value}'\n" for name, value in values.items()]
        self.instance.home.secrets_file.write_text("".join(lines))

    def do(self, operation, *arguments, **options):
        with self.instance.ledger.write() as tx:
            return operation(tx, *arguments, **options)

    def message(self, about="run-1", to="ops", kind=MessageKind.RESULT, **fields):
        config = self.instance.config.latest()
        route = routes.route_to(to, config, self.do(owners.current), SENDER.workspace, "default")
        fields = {"sender": SENDER, "title": "log-watch", "text": "Disk is full.", **fields}
        return Message(kind, about, route=route, **fields)

    def post(self, *arguments, **options):
        """Post a message, and return its delivery's id."""
        message = self.message(*arguments, **options)
        self.do(outbox.post, self.instance.config.latest(), [message])
        return message.delivery_id

    def incident(self, revision, to="ops"):
        return self.post("incident-1", to, MessageKind.INCIDENT, revision=revision)

    def send(self, *arguments, **options):
        delivery_id = self.post(*arguments, **options)
        self.courier.flush()
        return delivery_id

    def retry(self, delivery_id):
        return self.do(review.retry, self.instance.config.latest(), delivery_id)

    def cancel(self, delivery_id):
        return self.do(review.cancel, self.instance.config.latest(), delivery_id)

    def find(self, delivery_id):
        return self.do(review.find, delivery_id)

    def stored(self):
        """All that the outbox and the audit hold, as one text."""
        tables = (outbox.deliveries, audit.audit)
        with self.instance.ledger.read() as tx:
            return repr([list(row) for table in tables for row in tx.rows(table.select())])

    def fate(self, delivery_id):
        found = self.find(delivery_id)
        return found.state, found.reason, found.attempts

    def backlog(self):
        return self.do(backlog)
