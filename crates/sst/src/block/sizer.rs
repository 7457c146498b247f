//! Chooses the size of blocks from the data.
//!
//! A read decompresses one whole block, so small blocks are faster. On some data they compress much worse. Now and
//! then a block is built at the largest size and also compressed in pieces, to see what each smaller size would cost.

use super::BlockBuilder;
use crate::frame::BlockEncoder;

const SIZES: [usize; 4] = [512, 1024, 2048, 4096];
const LARGEST: usize = SIZES[SIZES.len() - 1];
/// A block's layout, frame and index entry.
const BLOCK_OVERHEAD_BYTES: usize = 36;
const FIRST_TRIALS: usize = 4;
const BLOCKS_BETWEEN_TRIALS: usize = 256;

/// A smaller size may cost this share of the largest one's disk, plus this many bytes for each entry.
const SHARE_ALLOWED: f64 = 0.075;
const BYTES_ALLOWED_PER_ENTRY: f64 = 3.5;

#[derive(Default)]
pub(crate) struct BlockSizer {
    blocks: usize,
    /// What the trial blocks would take at each size, with older trials counting for less.
    costs: [f64; SIZES.len()],
    entries: f64,
    chosen: usize,
    piece: Vec<u8>,
    encoded: Vec<u8>,
}

impl BlockSizer {
    /// How large the block being built should get.
    #[inline]
    pub(crate) fn target_bytes(&self) -> usize {
        if self.is_trial() { LARGEST } else { self.chosen }
    }

    #[inline]
    fn is_trial(&self) -> bool {
        self.blocks < FIRST_TRIALS || self.blocks.is_multiple_of(BLOCKS_BETWEEN_TRIALS)
    }

    /// Takes note of a block that is about to be finished.
    pub(crate) fn observe(&mut self, block: &BlockBuilder) {
        if self.is_trial() {
            self.try_sizes(block);
        }
        self.blocks += 1;
    }

    fn try_sizes(&mut self, block: &BlockBuilder) {
        const DECAY: f64 = 0.875;
        // Only the front of a huge entry is tried.
        let contents = block.contents().map(|part| &part[..part.len().min(4 * LARGEST)]);
        let mut encoder = BlockEncoder::default();
        for (size, cost) in SIZES.iter().zip(&mut self.costs) {
            let pieces = (LARGEST / size).min(block.entry_count());
            self.encoded.clear();
            for at in 0..pieces {
                self.piece.clear();
                for part in contents {
                    self.piece.extend_from_slice(&part[part.len() * at / pieces..part.len() * (at + 1) / pieces]);
                }
                encoder.encode(&self.piece, 0, &mut self.encoded);
            }
            *cost = *cost * DECAY + (self.encoded.len() + pieces * BLOCK_OVERHEAD_BYTES) as f64;
        }
        self.entries = self.entries * DECAY + block.entry_count() as f64;
        let allowed = self.costs[SIZES.len() - 1] * (1.0 + SHARE_ALLOWED) + self.entries * BYTES_ALLOWED_PER_ENTRY;
        self.chosen = self.costs.iter().position(|&cost| cost <= allowed).map_or(LARGEST, |at| SIZES[at]);
    }
}
