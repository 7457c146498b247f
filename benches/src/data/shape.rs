use fastrand::Rng;

use super::scramble;

/// Flink's default.
const KEY_GROUPS: u64 = 128;

/// A kind of generated data.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Shape {
    /// 16 random bytes, with 100-byte values that compress by half
    Random,
    /// Zero-padded decimal keys, with the same values
    Decimal,
    /// A key group, a string id and a window, with values of 8 to 40 bytes
    StreamState,
    /// Paths with long shared prefixes
    Paths,
    /// Random keys with 4 KiB values; at most 250,000 entries
    LargeValues,
}

impl Shape {
    pub fn entries_max(self) -> usize {
        if self == Self::LargeValues { 250_000 } else { usize::MAX }
    }

    /// Different ids give different keys.
    pub fn key(self, id: u64) -> Vec<u8> {
        let hash = scramble(id);
        match self {
            Self::Random | Self::LargeValues => [hash.to_be_bytes(), scramble(hash).to_be_bytes()].concat(),
            Self::Decimal => format!("{id:016}").into_bytes(),
            Self::StreamState => {
                let key_group = (hash % KEY_GROUPS) as u16;
                let name = format!("user-{id}");
                let window_end_millis = 1_700_000_000_000 + (hash >> 61) * 60_000;
                [&key_group.to_be_bytes()[..], &[name.len() as u8], name.as_bytes(), &window_end_millis.to_be_bytes()]
                    .concat()
            }
            Self::Paths => {
                let (tenant, month, day) = (hash % 50, 1 + (hash >> 16) % 12, 1 + (hash >> 32) % 28);
                format!("/srv/warehouse/tenant-{tenant:04}/events/month={month:02}/day={day:02}/part-{id:010}.parquet")
                    .into_bytes()
            }
        }
    }

    /// The same seed gives the same value.
    pub fn value(self, seed: u64) -> Vec<u8> {
        let mut rng = Rng::with_seed(scramble(seed));
        match self {
            Self::Random | Self::Decimal | Self::Paths => half_compressible(&mut rng, 100),
            Self::LargeValues => half_compressible(&mut rng, 4096),
            // An accumulator: one to five big-endian numbers of any magnitude.
            Self::StreamState => (0..rng.u8(1..=5)).flat_map(|_| (rng.u64(..) >> rng.u8(..64)).to_be_bytes()).collect(),
        }
    }
}

/// Random bytes and then the same again, as `db_bench` makes them.
pub fn half_compressible(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut value = vec![0; len];
    rng.fill(&mut value[..len / 2]);
    value.copy_within(..len / 2, len / 2);
    value
}
