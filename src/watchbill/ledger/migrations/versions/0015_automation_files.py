"""Which file an automation came from."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.add_column("automations", sa.Column("file", sa.Text))
