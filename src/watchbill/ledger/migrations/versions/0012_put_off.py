"""Why a waiting task was put off."""

from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.execute("ALTER TABLE tasks ADD COLUMN put_off TEXT")
