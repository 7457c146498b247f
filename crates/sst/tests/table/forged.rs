//! Files whose checksums are right and whose contents are not.

use ebbdb_base::{Access, ErrorKind, RangeDelete, SeqNo, Span};
use ebbdb_sst::{Age, Table};

use crate::Bench;

#[test]
fn a_small_summary_cannot_unfold_into_many_range_deletes() {
    let bench = Bench::new(None, Access::Mapped);
    let mut writer = bench.writer(&[]);
    (0..100_000).for_each(|_| writer.add_range_delete(RangeDelete { span: Span::ALL, seq: SeqNo(1) }));
    let synced = writer.finish(Age::default()).unwrap();
    assert!(synced.file().size < 2000);
    let error = Table::open(&bench.dir, &synced.file(), bench.order.clone()).err().expect("it is refused");
    assert_eq!(error.kind(), ErrorKind::Corruption);
}

#[test]
fn the_most_compressible_distinct_range_deletes_are_read() {
    let bench = Bench::new(None, Access::Mapped);
    let mut writer = bench.writer(&[]);
    (1..=100_000).for_each(|seq| writer.add_range_delete(RangeDelete { span: Span::ALL, seq: SeqNo(seq) }));
    assert_eq!(bench.finish(writer).1.properties().range_deletes.len(), 100_000);
}
