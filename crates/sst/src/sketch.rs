//! Estimates how many distinct keys some tables hold between them (HyperLogLog).

use ebbdb_base::KeyHash;

/// Gives a standard error of about 3%.
pub(crate) const REGISTERS: usize = 1024;

/// A sketch of a set of keys. Sketches of overlapping sets add up to a sketch of their union.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeySketch(pub(crate) Box<[u8; REGISTERS]>);

impl Default for KeySketch {
    fn default() -> Self {
        Self(Box::new([0; REGISTERS]))
    }
}

impl KeySketch {
    #[inline]
    pub(crate) fn insert(&mut self, hash: KeyHash) {
        let register = &mut self.0[hash.0 as usize % REGISTERS];
        *register = (*register).max(hash.0.leading_zeros() as u8 + 1);
    }

    /// Takes in the keys of `other`.
    pub fn merge(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0.iter()).for_each(|(own, other)| *own = (*own).max(*other));
    }

    /// About how many distinct keys there are.
    pub fn estimate(&self) -> f64 {
        let registers = REGISTERS as f64;
        let harmonic: f64 = self.0.iter().map(|&rank| 1.0 / (1u64 << rank.min(63)) as f64).sum();
        let estimate = 0.7213 / (1.0 + 1.079 / registers) * registers * registers / harmonic;
        let unused = self.0.iter().filter(|&&rank| rank == 0).count();
        // For small sets, the count of unused registers is the better guide.
        if unused > 0 && estimate <= 2.5 * registers { registers * (registers / unused as f64).ln() } else { estimate }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_union_counts_shared_keys_once() {
        for size in [100u32, 3_000, 200_000] {
            let [mut left, right] = [0..size, size / 2..size * 3 / 2].map(|keys| {
                let mut sketch = KeySketch::default();
                keys.for_each(|key| sketch.insert(KeyHash::of(&key.to_le_bytes())));
                sketch
            });
            left.merge(&right);
            assert!((left.estimate() / f64::from(size) - 1.5).abs() < 0.12, "{size}: {}", left.estimate());
        }
    }
}
