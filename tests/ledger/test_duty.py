from datetime import timedelta

from watchbill.ledger import duty

LEASE = timedelta(seconds=15)


def test_duty_has_one_holder_until_its_lease_lapses(ledger, clock):
    with ledger.write() as tx:
        assert duty.take(tx, LEASE) == 1
        assert duty.take(tx, LEASE) is None
    clock.advance("15s")
    with ledger.write() as tx:
        assert duty.take(tx, LEASE) == 2


def test_a_lapsed_holder_renews_until_it_is_superseded_and_never_after(ledger, clock):
    with ledger.write() as tx:
        first = duty.take(tx, LEASE)
    clock.advance("1h")
    with ledger.write() as tx:
        assert duty.renew(tx, first, LEASE)
    clock.advance("1h")
    with ledger.write() as tx:
        second = duty.take(tx, LEASE)
        assert not duty.renew(tx, first, LEASE)
        duty.release(tx, first)
        assert duty.current(tx).token == second
        assert duty.current(tx).is_held(tx.now)
