//! Copies the commits that can be read into new logs, which the new database replays when it is opened.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;

use ebbdb_base::{FamilyId, Result, SeqNo, Span};
use ebbdb_directory::log_path;
use ebbdb_manifest::Catalog;
use ebbdb_wal::batch::{Header, Op, OpBuffer, Ops};
use ebbdb_wal::{LogIdentity, LogWriter, TornTail, WRITE_AHEAD_LOG};

use crate::plan::made_up_family;
use crate::{Damage, Guess, Loss, Repair};

/// How far the commits have been copied.
struct Chain {
    /// The last write saved, by its number in the source.
    saved: SeqNo,
    /// The last write saved, by its number in the target.
    written: SeqNo,
    /// The damage in the report from here on has no commit after it yet.
    first_open_loss: usize,
    previous_log: Option<PathBuf>,
}

impl Repair<'_> {
    /// The numbers of the logs that may hold unflushed commits.
    pub(crate) fn live_logs(&self) -> BTreeSet<u64> {
        let known = &self.salvaged_manifest.catalog;
        let later = self.source.logs.range(known.next_log..).filter(|_| !self.salvaged_manifest.is_complete);
        let later = later.filter(|(_, log)| self.salvaged_manifest.owns(log.identity)).map(|(&number, _)| number);
        known.logs.iter().copied().chain(later).collect()
    }

    pub(crate) fn salvage_logs(&mut self, catalog: &mut Catalog) -> Result<()> {
        let first_open_loss = self.report.damage.len();
        let mut chain = Chain {
            saved: self.salvaged_manifest.catalog.seq,
            written: catalog.seq,
            first_open_loss,
            previous_log: None,
        };
        for number in self.live_logs() {
            let Some(found) = self.source.logs.get(&number) else {
                self.lose_commits(log_path(&self.source.path, number), None, &chain);
                continue;
            };
            if self.salvaged_manifest.owns(found.identity) {
                self.salvage_log(number, catalog, &mut chain)?;
            } else {
                self.lose_commits(found.path.clone(), Some(0..found.size), &chain);
            }
            chain.previous_log = Some(found.path.clone());
            self.advance(found.size);
        }
        Ok(())
    }

    fn salvage_log(&mut self, number: u64, catalog: &mut Catalog, chain: &mut Chain) -> Result<()> {
        let path = &self.source.logs[&number].path;
        let (mut input, head) = self.source.open_log(path, number)?;
        // The head is synced before any record, so without it the rest cannot be told to be a torn tail.
        let is_head_lost = head.is_some();
        self.report.damage.extend(head.map(|head| Damage {
            path: path.clone(),
            bytes: Some(head),
            loss: Loss::Nothing,
        }));
        let identity = LogIdentity { db: catalog.id, number: catalog.next_log };
        let new_path = log_path(&self.dir.path, identity.number);
        let mut output = LogWriter::create(&*self.dir.env.fs, &new_path, WRITE_AHEAD_LOG, identity)?;
        loop {
            let start = input.offset();
            let lost = match input.next_record()?.map(Header::decode) {
                Some(Ok((header, ops))) => {
                    if header.follows > chain.saved && chain.first_open_loss == self.report.damage.len() {
                        self.lose_commits(chain.previous_log.clone().unwrap_or_else(|| path.clone()), None, chain);
                    }
                    self.copy_commit(header, ops, catalog, chain, &mut output)
                        .map_err(|error| error.at(path, start))?;
                    continue;
                }
                Some(Err(_)) => start..input.offset(),
                None => input.skip_damage()?,
            };
            let is_last = lost.end == input.size();
            if !is_last || (is_head_lost && !lost.is_empty()) {
                self.lose_commits(path.clone(), Some(lost), chain);
            } else if !input.is_room(lost.clone())? {
                self.report.torn_tails.push(TornTail { path: path.clone(), offset: start, bytes: lost.end - start });
            }
            if is_last {
                break;
            }
        }
        output.sync()?;
        catalog.logs.insert(identity.number);
        catalog.next_log += 1;
        Ok(())
    }

    fn lose_commits(&mut self, path: PathBuf, bytes: Option<Range<u64>>, chain: &Chain) {
        self.report.damage.push(Damage { path, bytes, loss: Loss::Commits { after: chain.saved.0, before: None } });
    }

    fn copy_commit(
        &mut self,
        header: Header,
        ops: Ops<'_>,
        catalog: &mut Catalog,
        chain: &mut Chain,
        output: &mut LogWriter,
    ) -> Result<()> {
        if header.seq <= chain.saved {
            return Ok(());
        }
        for damage in &mut self.report.damage[chain.first_open_loss..] {
            if let Loss::Commits { before, .. } = &mut damage.loss {
                *before = Some(header.seq.0);
            }
        }
        let mut kept = OpBuffer::default();
        // Log data is left out, since no reader goes on from the damaged database's logs.
        for (seq, op) in (header.seq.0..).map(SeqNo).zip(ops.filter(|op| op.family().is_some())) {
            op.family().inspect(|&family| self.admit_family(family, catalog));
            if seq > catalog.seq { kept.push(op) } else { self.keep_unflushed(op, seq, catalog, &mut kept)? }
        }
        let (seq, count) = (header.seq.max(chain.written.plus(1)), kept.count() as u64);
        let copy = Header { seq, follows: chain.written, count, writes: count, ..header };
        output.append(|out| {
            copy.encode(out);
            kept.ops().for_each(|op| op.encode(out));
        })?;
        (chain.saved, chain.written) = (header.last_seq(), copy.last_seq());
        chain.first_open_loss = self.report.damage.len();
        self.report.commits += 1;
        Ok(())
    }

    /// Creates a family of which nothing else has told. Writes to a dropped one are passed over when replayed.
    fn admit_family(&mut self, id: FamilyId, catalog: &mut Catalog) {
        catalog.next_family = catalog.next_family.max(id.0.saturating_add(1));
        if !catalog.families.contains_key(&id) && !self.salvaged_manifest.is_dropped(id) {
            let record = made_up_family(catalog, format!("family-{}", id.0));
            self.report.guesses.push(Guess::Family { family: record.name.clone() });
            catalog.families.insert(id, record);
        }
    }

    /// With no manifest to say whether the log's flush was finished, keeps what no table has caught up with.
    fn keep_unflushed(&self, op: Op<'_>, seq: SeqNo, catalog: &Catalog, kept: &mut OpBuffer) -> Result<()> {
        let Some(record) = op.family().and_then(|family| catalog.families.get(&family)) else { return Ok(()) };
        let order = (self.order_of)(record)?;
        let mut flushed = record.entries().filter(|entry| entry.seq_override.is_none() && entry.seqs.1 >= seq);
        match op {
            Op::Write { key, .. } if !flushed.any(|entry| entry.span.contains(key, &order)) => kept.push(op),
            Op::DeleteRange { family, start, end } => {
                let parts = flushed.fold(vec![Span { start: start.owned(), end: end.owned() }], |parts, entry| {
                    parts.iter().flat_map(|part| part.without(&entry.span, &order)).flatten().collect()
                });
                for part in parts {
                    kept.push(Op::DeleteRange { family, start: part.start.borrowed(), end: part.end.borrowed() });
                }
            }
            Op::Write { .. } | Op::LogData(_) => {}
        }
        Ok(())
    }
}
