//! The actors that commit.

use std::convert::Infallible;
use std::sync::atomic::Ordering::SeqCst;

use ebbdb::{Durability, Result, TransactionOptions};
use ebbdb_testkit::Rng;

use crate::model::{Write, commit, number_in, stored};
use crate::round::{Round, any_durability};

/// Commits batches, and reads some of them back.
pub fn write(round: &Round<'_>, actor: usize, mut rng: Rng) -> Result<Infallible> {
    let mut model = round.start.clone();
    loop {
        let number = model.progress[actor] + 1;
        let (writes, mut batch) = (commit(round.run.seed, actor, number), round.db.batch());
        for (family, write) in &writes {
            let family = &round.families[*family];
            match write {
                Write::Put(key, value) => batch.put(family, key, value),
                Write::Append(key, tail) => batch.merge(family, key, tail),
                Write::Delete(key) => batch.delete(family, key),
                Write::DeleteRange(start, end) => batch.delete_range(family, start.clone()..end.clone()),
                Write::Add(..) => unreachable!("only transactions add"),
            };
        }
        let durability = any_durability(&mut rng);
        batch.commit(durability)?;
        round.acknowledged[actor].store(number, SeqCst);
        model.advance(actor, number);
        let kind = match durability {
            Durability::Synced => "commits, synced",
            Durability::Logged => "commits, logged",
            _ => "commits, unlogged",
        };
        round.run.count(kind, 1);

        let (family, write) = rng.pick(&writes);
        let (Write::Put(key, _)
        | Write::Append(key, _)
        | Write::Delete(key)
        | Write::DeleteRange(key, _)
        | Write::Add(key, _)) = write;
        let found = round.families[*family].get(key)?;
        assert_eq!(found.as_ref(), model.families[*family].get(key), "{key:?}, just after commit {number}");
    }
}

/// Commits transactions of every kind on keys that others change too. An update that is lost shows in the balances.
pub fn transact(round: &Round<'_>, actor: usize, mut rng: Rng) -> Result<Infallible> {
    loop {
        let number = round.acknowledged[actor].load(SeqCst) + 1;
        let options = if rng.one_in(2) { TransactionOptions::optimistic() } else { TransactionOptions::pessimistic() };
        let mut transaction = round.db.transaction(if rng.one_in(2) { options.snapshot() } else { options });
        let written = commit(round.run.seed, actor, number).into_iter().try_for_each(|(family, write)| {
            let family = &round.families[family];
            match write {
                Write::Add(key, amount) => {
                    let balance = number_in(transaction.get_for_update(family, &key)?.as_ref());
                    transaction.put(family, &key, stored(balance.wrapping_add(amount)))
                }
                Write::Put(key, value) => transaction.put(family, key, value),
                _ => unreachable!("transactions only add and put"),
            }
        });
        match written.and_then(|()| transaction.commit(any_durability(&mut rng))) {
            Ok(()) => {
                round.acknowledged[actor].store(number, SeqCst);
                round.run.count("transactions committed", 1);
            }
            Err(error) if error.conflict().is_some() => round.run.count("transactions in conflict", 1),
            Err(error) => return Err(error),
        }
    }
}
