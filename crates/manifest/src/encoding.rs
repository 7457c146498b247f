//! The bytes of an edit.

use ebbdb_base::codec::{Decoder, Encode};
use ebbdb_base::{Error, FamilyId, Result, SeqNo, TableId, Timestamp, TtlChange};
use ebbdb_sst::TableFile;

use crate::{Change, Edit, ExpiryFloor, Retirement, RunId, Settings, Style, TableEntry, Tier, TimeSource};

const BEGIN: u8 = 1;
const ADVANCE: u8 = 2;
const LOG: u8 = 3;
const RETIRE_LOGS: u8 = 4;
const CREATE_FAMILY: u8 = 16;
const DROP_FAMILY: u8 = 17;
const CONFIGURE: u8 = 18;
const CHANGE_TTL: u8 = 19;
const ADD_RUN: u8 = 20;
const SET_TIER: u8 = 21;
const SPLICE: u8 = 22;

impl Edit {
    /// Appends the changes, one after another.
    pub fn encode(&self, out: &mut Vec<u8>) {
        self.changes.iter().for_each(|change| encode_change(change, out));
    }

    /// Reads what [`encode`](Self::encode) wrote.
    pub fn decode(record: &[u8]) -> Result<Self> {
        let mut input = Decoder::new(record);
        let mut edit = Self::default();
        while !input.rest().is_empty() {
            edit.push(decode_change(&mut input)?);
        }
        Ok(edit)
    }
}

fn encode_change(change: &Change, out: &mut Vec<u8>) {
    let mut head = |code: u8, numbers: &[u64]| {
        out.push(code);
        change.family().inspect(|family| out.put_varint(family.0.into()));
        numbers.iter().for_each(|&number| out.put_varint(number));
    };
    match change {
        &Change::Begin { time_source, next_family, next_run, next_log } => {
            head(BEGIN, &[(time_source == TimeSource::Event).into(), next_family.into(), next_run, next_log]);
        }
        Change::Advance { seq, time, wall } => head(ADVANCE, &[seq.0, time.as_millis(), wall.as_millis()]),
        Change::AddLog(number) => head(LOG, &[*number]),
        Change::RetireLogs(logs) => head(RETIRE_LOGS, &[logs.below, logs.last_logged.0]),
        Change::CreateFamily { name, comparator, .. } => {
            head(CREATE_FAMILY, &[]);
            out.put_bytes(name.as_bytes());
            out.put_bytes(comparator.as_bytes());
        }
        Change::DropFamily { .. } => head(DROP_FAMILY, &[]),
        Change::Configure { settings, .. } => {
            head(CONFIGURE, &[]);
            encode_settings(settings, out);
        }
        Change::ChangeTtl { change, .. } => {
            head(CHANGE_TTL, &[change.seq.0, change.time.as_millis(), change.horizon.as_millis()]);
            out.put_duration(change.ttl);
        }
        Change::AddRun { run, .. } => head(ADD_RUN, &[run.0]),
        Change::SetTier { run, tier, .. } => head(SET_TIER, &[run.0, *tier as u64]),
        Change::Splice { run, at, remove, insert, .. } => {
            head(SPLICE, &[run.0, *at as u64, *remove as u64, insert.len() as u64]);
            insert.iter().for_each(|entry| encode_entry(entry, out));
        }
    }
}

fn decode_change(input: &mut Decoder<'_>) -> Result<Change> {
    let code = input.byte()?;
    let family = FamilyId(if code >= CREATE_FAMILY { input.number()? } else { 0 });
    Ok(match code {
        BEGIN => Change::Begin {
            time_source: choose(input, [TimeSource::System, TimeSource::Event])?,
            next_family: input.number()?,
            next_run: input.amount()?,
            next_log: input.amount()?,
        },
        ADVANCE => Change::Advance { seq: input.seq()?, time: input.time()?, wall: input.time()? },
        LOG => Change::AddLog(input.amount()?),
        RETIRE_LOGS => Change::RetireLogs(Retirement { below: input.amount()?, last_logged: input.seq()? }),
        CREATE_FAMILY => Change::CreateFamily { family, name: input.text()?, comparator: input.text()? },
        DROP_FAMILY => Change::DropFamily { family },
        CONFIGURE => Change::Configure { family, settings: decode_settings(input)? },
        CHANGE_TTL => Change::ChangeTtl {
            family,
            change: TtlChange {
                seq: input.seq()?,
                time: input.time()?,
                horizon: input.time()?,
                ttl: input.duration()?,
            },
        },
        ADD_RUN => Change::AddRun { family, run: RunId(input.amount()?) },
        SET_TIER => Change::SetTier {
            family,
            run: RunId(input.amount()?),
            tier: choose(input, [Tier::L0, Tier::Level, Tier::Restored])?,
        },
        SPLICE => Change::Splice {
            family,
            run: RunId(input.amount()?),
            at: input.number()?,
            remove: input.number()?,
            insert: input.list(decode_entry)?,
        },
        _ => return Err(Error::corruption(format!("{code} is not a kind of edit"))),
    })
}

fn choose<T: Copy, const N: usize>(input: &mut Decoder<'_>, choices: [T; N]) -> Result<T> {
    let choice = choices.get(input.number::<usize>()?);
    choice.copied().ok_or_else(|| Error::corruption("an edit holds an unknown choice"))
}

fn encode_settings(settings: &Settings, out: &mut Vec<u8>) {
    out.put_bytes(settings.merge_operator.as_deref().unwrap_or_default().as_bytes());
    out.put_duration(settings.jitter);
    out.put_duration(settings.compaction_period);
    match settings.style {
        None => out.push(0),
        Some(Style::Leveled) => out.push(1),
        Some(Style::Universal) => out.push(2),
        Some(Style::Fifo { max_bytes, max_age }) => {
            out.push(3);
            out.put_optional(max_bytes);
            out.put_duration(max_age);
        }
    }
}

fn decode_settings(input: &mut Decoder<'_>) -> Result<Settings> {
    Ok(Settings {
        merge_operator: Some(input.text()?).filter(|name| !name.is_empty()),
        jitter: input.duration()?,
        compaction_period: input.duration()?,
        style: match choose(input, [0, 1, 2, 3])? {
            0 => None,
            1 => Some(Style::Leveled),
            2 => Some(Style::Universal),
            _ => Some(Style::Fifo { max_bytes: input.optional()?, max_age: input.duration()? }),
        },
    })
}

fn encode_entry(entry: &TableEntry, out: &mut Vec<u8>) {
    out.extend_from_slice(&entry.file.id.0.to_le_bytes());
    out.put_varint(entry.file.size);
    out.extend_from_slice(&entry.file.checksum.to_le_bytes());
    out.put_span(&entry.span);
    out.put_varint(entry.visible_bytes);
    out.put_varint(entry.seqs.0.0);
    out.put_varint(entry.seqs.1.0);
    out.put_optional(entry.seq_override.map(|seq| seq.0));
    out.put_varint(entry.time_overrides.len() as u64);
    for (through, time) in &entry.time_overrides {
        out.put_varint(through.0);
        out.put_optional(time.map(Timestamp::as_millis));
    }
    out.put_varint(entry.expiry_floor.horizon.as_millis());
    out.put_varint(entry.expiry_floor.now.as_millis());
}

fn decode_entry(input: &mut Decoder<'_>) -> Result<TableEntry> {
    Ok(TableEntry {
        file: TableFile {
            id: TableId(u128::from_le_bytes(input.array()?)),
            size: input.amount()?,
            checksum: u64::from_le_bytes(input.array()?),
        },
        span: input.span()?,
        visible_bytes: input.amount()?,
        seqs: (input.seq()?, input.seq()?),
        seq_override: input.optional()?.map(|seq| SeqNo(seq).min(SeqNo::MAX)),
        time_overrides: input.list(|input| Ok((input.seq()?, input.optional()?.map(Timestamp::from_millis))))?,
        expiry_floor: ExpiryFloor { horizon: input.time()?, now: input.time()? },
    })
}
