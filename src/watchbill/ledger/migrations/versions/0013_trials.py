"""Which runs were of a file that was run by hand."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_table("trials", sa.Column("run_id", sa.Text, primary_key=True))
