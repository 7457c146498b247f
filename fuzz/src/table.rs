//! The table reader. An input is a byte that chooses the key order and the way of reading, and then a table's file.

use std::hint::black_box;
use std::path::Path;
use std::sync::Arc;

use ebbdb_base::codec::{Decoder, Encode};
use ebbdb_base::{
    Access, Direction, Edge, Fs, InternalEntry, KeyHash, KeyOrder, Kind, RangeDelete, Result, SeqNo, Span, Stamp,
    TableId, Timestamp, checksum,
};
use ebbdb_sst::{Age, BlockCache, ReadPattern, Salvage, Table, TableDir, TableReader, TableWriter};
use ebbdb_testkit::workload::Order;
use ebbdb_testkit::{Rng, World};
use ebbdb_tree::TableOrigin;

use crate::write_file;

const CUSTOM_ORDER: u8 = 1;
const UNMAPPED: u8 = 2;
const STREAMING: u8 = 4;
/// How many of the keys that a scan meets are then looked for.
const PROBES_MAX: usize = 5;
const SEED_BYTES_MAX: usize = 8000;

fn setting(world: &World, mode: u8) -> (Arc<TableDir>, KeyOrder) {
    let dir = TableDir {
        env: world.env(),
        path: "/".into(),
        access: if mode & UNMAPPED == 0 { Access::Mapped } else { Access::Random },
        cache: Arc::new(BlockCache::new(64 << 10)),
        index_memory: Default::default(),
    };
    let order =
        if mode & CUSTOM_ORDER == 0 { KeyOrder::default() } else { KeyOrder::custom(Arc::new(Order::Reversed)) };
    (Arc::new(dir), order)
}

pub fn run(input: &[u8]) {
    let Some((&mode, bytes)) = input.split_first() else { return };
    let world = World::new(0);
    let (dir, order) = setting(&world, mode);
    let path = Path::new("/input");
    write_file(&world, path, bytes);
    let file = world.fs.open(path, Access::Sequential).expect("it was just written");
    let _ = Salvage::read(&*file, path, TableId(0)).and_then(|salvage| salvage.walk(|_| Ok(())));

    let Ok(Some((id, _))) = Salvage::identify(&*file, path) else { return };
    write_file(&world, &dir.path_of(id), bytes);
    let Ok(table) = Table::open_by_id(&dir, id, order) else { return };
    let pattern = if mode & STREAMING == 0 { ReadPattern::Lookups } else { ReadPattern::Streaming };
    let mut reader = TableReader::new(pattern);
    let mut keys = vec![Vec::new(), b"key-5".to_vec()];
    for direction in [Direction::Forward, Direction::Backward] {
        let _ = scan(&table, &mut reader, direction, &mut keys);
    }
    for key in keys.iter().step_by(keys.len().div_ceil(PROBES_MAX)) {
        probe(&table, &mut reader, key);
    }
    let _ = table.file_checksum().and_then(|checksum| table.verify(checksum));
    let properties = table.properties();
    let middle = properties.written.latest().unwrap_or_default().minus(std::time::Duration::from_millis(5));
    black_box((
        properties.written.bytes_before(middle),
        properties.sample.below(properties.sample.limit()),
        TableOrigin::decode(&properties.origin).ok(),
    ));
}

/// Keeps the front of the first keys that it meets.
fn scan(table: &Table, reader: &mut TableReader, direction: Direction, keys: &mut Vec<Vec<u8>>) -> Result<()> {
    let mut has_key = reader.start(table, direction)?;
    while has_key {
        if keys.len() < 1000 {
            keys.push(reader.key().iter().take(200).copied().collect());
        }
        read_versions(table, reader)?;
        has_key = (direction == Direction::Forward && reader.step_within_block()) || reader.step(table, direction)?;
    }
    Ok(())
}

fn read_versions(table: &Table, reader: &mut TableReader) -> Result<bool> {
    reader.load(table)?;
    black_box((reader.key(), reader.wide_head(), reader.has_older(), reader.version()));
    reader.skip_newer(table, SeqNo(50))?;
    while reader.older(table)? {
        black_box(reader.version());
    }
    Ok(true)
}

fn probe(table: &Table, reader: &mut TableReader, key: &[u8]) {
    let _ = table.probe(KeyHash::of(key)).map(|probe| black_box(probe.may_contain()));
    let _ = table.bytes_in(&Span { start: Edge::After(key).owned(), end: Edge::Max });
    black_box(table.range_deletes().map(|deletes| deletes.cover(key, SeqNo(50))));
    let _ = reader.find(table, key).and_then(|is_found| Ok(is_found && read_versions(table, reader)?));
    for edge in [Edge::Before(key), Edge::After(key)] {
        reader.prepare_seek(table, edge);
        for direction in [Direction::Forward, Direction::Backward] {
            let _ = reader
                .seek(table, edge, direction)
                .and_then(|is_found| Ok(is_found && reader.step(table, direction)? && read_versions(table, reader)?));
        }
    }
}

pub fn seeds() -> Result<Vec<Vec<u8>>> {
    // Keys, versions of each, and the length of a value. The last shape has two levels of index.
    let shapes = [(0, 0, 0), (1, 1, 0), (5, 3, 40), (40, 1, 30), (2, 30, 90), (260, 1, 0), (34, 1, 4100)];
    let mut seeds = Vec::new();
    for (at, shape) in shapes.into_iter().enumerate() {
        for (mode, is_noise) in [(0, true), (0, false), (CUSTOM_ORDER | UNMAPPED, true), (STREAMING, at % 2 == 0)] {
            let file = write(mode, shape, is_noise)?;
            seeds.push([&[mode], &with_plain_summary(&file)?[..]].concat());
            seeds.extend((!is_noise).then(|| [&[mode], &file[..]].concat()));
        }
    }
    // Long inputs are slow to run, and a mutation of one seldom lands where it matters.
    seeds.retain(|seed| seed.len() <= SEED_BYTES_MAX);
    Ok(seeds)
}

/// Noise does not compress, which leaves the rows and the layout of its blocks open to mutation.
fn write(mode: u8, (keys, versions, value_len): (u64, u64, usize), is_noise: bool) -> Result<Vec<u8>> {
    let world = World::new(0);
    let (dir, order) = setting(&world, mode);
    let mut writer = TableWriter::create(&dir, order.clone())?;
    let mut keys: Vec<_> = (0..keys).map(|number| format!("key-{}", number * 7).into_bytes()).collect();
    keys.sort_by(|left, right| order.compare(left, right));
    let (mut rng, mut value) = (Rng::new(0), vec![b'v'; value_len]);
    for key in &keys {
        for seq in (0..versions).rev() {
            if is_noise {
                rng.fill(&mut value);
            }
            let time = Timestamp::from_millis(rng.below(1000) as u64);
            let version = InternalEntry {
                seq: SeqNo(seq),
                kind: *rng.pick(&[Kind::Put, Kind::Merge]),
                stamp: *rng.pick(&[Stamp::Timeless, Stamp::Written(time), Stamp::Deadline(time)]),
                value: &value[..value_len - rng.below(value_len.min(3))],
            };
            if seq + 1 == versions { writer.add(key, &version)? } else { writer.add_older(&version)? }
        }
    }
    for (seq, pair) in (40..).step_by(8).zip(keys.windows(2).take(3)) {
        let span = Span { start: Edge::Before(pair[0].clone().into()), end: Edge::After(pair[1].clone().into()) };
        writer.add_range_delete(RangeDelete { span, seq: SeqNo(seq) });
    }
    writer.set_origin(
        TableOrigin { remnants: [(TableId(1), vec![Span::ALL])].into(), ..TableOrigin::default() }.encode(),
    );
    let table = writer.finish(Age::default())?;
    Ok(world.fs.read(dir.path_of(table.file().id)).expect("it was just written"))
}

/// The same table with its properties block uncompressed, and so open to mutation field by field.
fn with_plain_summary(file: &[u8]) -> Result<Vec<u8>> {
    let (rest, footer) = file.split_at(file.len() - 16);
    let (front, sealed) = rest.split_at(rest.len() - u64::from_le_bytes(Decoder::new(footer).array()?) as usize);
    let mut input = Decoder::new(&sealed[..sealed.len() - 4]);
    let head: usize = input.number()?;
    if head & 1 == 0 {
        return Ok(file.to_vec());
    }
    let mut plain = Vec::new();
    plain.put_varint(head as u64 - 1);
    plain.extend(lz4_flex::block::decompress(input.rest(), head >> 1).expect("the writer compressed it"));
    plain.extend(checksum::placed(&plain, front.len() as u64).to_le_bytes());
    Ok([front, &plain, &(plain.len() as u64).to_le_bytes(), &footer[8..]].concat())
}
