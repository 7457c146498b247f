//! The actors that hold views open while the database changes under them.

use std::convert::Infallible;

use bytes::Bytes;
use ebbdb::Result;
use ebbdb_testkit::Rng;

use crate::model::{Entries, FAMILIES};
use crate::round::{Round, pause};

/// Scans every family in a snapshot, and later reads one again, backwards and by key.
pub fn read_snapshots(round: &Round<'_>, mut rng: Rng) -> Result<Infallible> {
    let mut model = round.start.clone();
    loop {
        let (snapshot, window) = round.fixing(|| round.db.snapshot());
        let readers: Vec<_> = round.families.iter().map(|family| snapshot.read(family)).collect();
        model.check_all(&readers, &window)?;
        pause(&mut rng);

        let family = rng.below(FAMILIES.len());
        let mut found: Entries = readers[family].iter().rev().collect::<Result<_>>()?;
        found.reverse();
        model.compare(family, &found);
        let values = readers[family].multi_get(found.iter().map(|(key, _)| key))?;
        assert!(values.into_iter().eq(found.into_iter().map(|(_, value)| Some(value))), "gets differ from a scan");
        round.run.count("snapshots compared", 1);
        drop((readers, snapshot));
        pause(&mut rng);
    }
}

/// Walks a cursor with no snapshot, slowly. It must show one moment all the same.
pub fn read_cursors(round: &Round<'_>, mut rng: Rng) -> Result<Infallible> {
    let mut model = round.start.clone();
    loop {
        let family = rng.below(FAMILIES.len());
        let (mut cursor, window) = round.fixing(|| round.families[family].cursor(..));
        let mut found = Entries::new();
        while let Some((key, value)) = cursor.next()? {
            found.push((Bytes::copy_from_slice(key), Bytes::copy_from_slice(value)));
            if rng.one_in(1000) {
                pause(&mut rng);
            }
        }
        model.check(family, &found, &window);
        round.run.count("cursors compared", 1);
        pause(&mut rng);
    }
}
