//! What sets one workload apart from another: how often it does what, and with which keys, values and times.

use bytes::Bytes;

use super::dice::Dice;
use super::{Millis, Value};
use crate::Rng;

/// Makes keys that are empty, end in zeros or 0xFF, are prefixes of each other, or differ only in case.
const ALPHABET: [u8; 5] = [b'a', 0, 0xFF, b'A', b'b'];

pub(super) struct Mix {
    /// One for each kind of operation.
    pub weights: Vec<usize>,
    pub has_event_time: bool,
    pub families: usize,
    pub keys: usize,
    pub value_bytes_max: usize,
    /// TTLs and waits are small multiples of this, so that entries are often read just as they expire.
    pub tick: Millis,
    /// Whether entries have times of their own.
    pub has_stamps: bool,
    /// Whether families are mostly added to and never emptied, so that they get many tables and several levels.
    pub is_growing: bool,
    key_shape: KeyShape,
}

#[derive(Clone, Copy)]
enum KeyShape {
    Word,
    /// A word after a shared prefix of this length.
    Prefixed(usize),
    Number,
    Assorted,
}

impl Mix {
    /// Leaves out some kinds of operation and favours others: many faults show only when nothing tidies up.
    pub fn roll(dice: &mut Dice<'_>, weights: impl Iterator<Item = usize>) -> Self {
        use KeyShape::{Assorted, Number, Prefixed, Word};
        let is_growing = dice.one_in(6);
        Self {
            is_growing,
            has_event_time: dice.one_in(3),
            families: dice.pick(&[1, 1, 2, 3]),
            keys: dice.pick(if is_growing { &[800] } else { &[3, 8, 31, 31, 156, 800] }),
            value_bytes_max: dice.pick(if is_growing { &[8, 100] } else { &[8, 100, 100, 1500, 1500, 20_000] }),
            tick: dice.pick(&[1, 1, 300, 10_000, 3_600_000]),
            has_stamps: dice.one_in(2),
            key_shape: dice.pick(&[Word, Word, Prefixed(7), Prefixed(15), Prefixed(300), Number, Assorted]),
            weights: weights.map(|weight| weight * dice.pick(&[1, 1, 0, 4])).collect(),
        }
    }

    pub fn key(&self, number: usize) -> Bytes {
        self.key_shape.key(number % self.keys).into()
    }
}

impl KeyShape {
    fn key(self, mut number: usize) -> Vec<u8> {
        match self {
            Self::Word => {
                let mut word = Vec::new();
                while number > 0 {
                    word.insert(0, ALPHABET[(number - 1) % ALPHABET.len()]);
                    number = (number - 1) / ALPHABET.len();
                }
                word
            }
            Self::Prefixed(len) => [vec![b'/'; len], Self::Word.key(number)].concat(),
            Self::Number => (number as u64 * 64).to_be_bytes().to_vec(),
            Self::Assorted => {
                [Self::Word, Self::Prefixed(8), Self::Prefixed(40), Self::Number][number % 4].key(number / 4)
            }
        }
    }
}

impl Value {
    /// Its bytes, which compress if its number is even.
    pub fn bytes(self) -> Bytes {
        let Self(len, number) = self;
        let mut bytes = vec![number; len];
        if number % 2 == 1 {
            Rng::new(number.into()).fill(&mut bytes);
        }
        bytes.into()
    }
}
