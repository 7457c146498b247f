use fastrand::Rng;
use serde_json::{Value, json};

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
    /// UUIDs as text, with JSON documents of about 250 bytes
    Documents,
    /// Eight-byte numbers, as keys and as values
    Numbers,
    /// 32-byte hashes, with values of 16 to 512 bytes that do not compress
    Hashes,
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
            Self::Numbers => id.to_be_bytes().to_vec(),
            Self::Hashes => (0..4).flat_map(|part| scramble(hash ^ part).to_be_bytes()).collect(),
            Self::Documents => {
                let (a, b, c, rest) = (hash >> 32, (hash >> 16) as u16, hash as u16, scramble(hash));
                format!("{a:08x}-{b:04x}-{c:04x}-{:04x}-{:012x}", rest >> 48, rest << 16 >> 16).into_bytes()
            }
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
            Self::Numbers => rng.u64(..1_000_000).to_le_bytes().to_vec(),
            Self::Hashes => (0..rng.usize(16..=512)).map(|_| rng.u8(..)).collect(),
            Self::Documents => order(&mut rng).to_string().into_bytes(),
            // An accumulator: one to five big-endian numbers of any magnitude.
            Self::StreamState => (0..rng.u8(1..=5)).flat_map(|_| (rng.u64(..) >> rng.u8(..64)).to_be_bytes()).collect(),
        }
    }
}

fn order(rng: &mut Rng) -> Value {
    let item = |rng: &mut Rng| json!({"sku": format!("SKU-{:06}", rng.u32(..200_000)), "quantity": rng.u8(1..6), "cents": rng.u32(99..50_000)});
    json!({
        "customer": format!("customer-{}@example.com", rng.u32(..3_000_000)),
        "status": rng.choice(["placed", "paid", "packed", "shipped", "returned"]),
        "created_ms": 1_700_000_000_000 + rng.u64(..30_000_000_000),
        "items": (0..rng.u8(1..=5)).map(|_| item(rng)).collect::<Vec<_>>(),
    })
}

/// Random bytes and then the same again, as `db_bench` makes them.
pub fn half_compressible(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut value = vec![0; len];
    rng.fill(&mut value[..len / 2]);
    value.copy_within(..len / 2, len / 2);
    value
}
