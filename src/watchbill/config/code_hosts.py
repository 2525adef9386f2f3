"""`[code_hosts]`: what cannot be worked out from a remote's address."""

from watchbill.base.records import Choice, Form, VariableName
from watchbill.config.delivery import WebAddress


class HostKind(Choice):
    GITHUB = "github"
    GITLAB = "gitlab"
    GITEA = "gitea"


class CodeHostSettings(Form):
    kind: HostKind | None = None
    """`github`, `gitlab` or `gitea`."""
    url: WebAddress | None = None
    """The address of its web pages."""
    token_env: VariableName | None = None
    """The variable that holds its token."""
