"""The inbox's long texts, each stored once, and the addresses that the owner has confirmed."""

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"


def upgrade() -> None:
    op.create_table(
        "inbox_texts",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("compressed", sa.LargeBinary, nullable=False),
    )
    op.execute("ALTER TABLE inbox ADD COLUMN text_digest TEXT")
    op.create_table(
        "confirmed_addresses",
        sa.Column("channel", sa.Text, primary_key=True),
        sa.Column("digest", sa.Text, nullable=False),
    )
