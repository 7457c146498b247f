//! Choices that bytes decide.

/// Spends bytes on choices. When they run out, every choice is the first.
pub(super) struct Dice<'a>(std::slice::Iter<'a, u8>);

impl<'a> Dice<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes.iter())
    }

    pub fn byte(&mut self) -> u8 {
        self.0.next().copied().unwrap_or(0)
    }

    /// A number less than `bound`, which is at most 65,536.
    pub fn below(&mut self, bound: usize) -> usize {
        let high = usize::from(self.byte());
        let low = if bound > 64 { usize::from(self.byte()) } else { 0 };
        ((high << 8 | low) * bound) >> 16
    }

    pub fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == times - 1
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// A position in `weights`, each as likely as its weight.
    pub fn weighted(&mut self, weights: &[usize]) -> usize {
        let roll = self.below(weights.iter().sum());
        let mut sum = 0;
        let is_hit = |weight: &usize| {
            sum += weight;
            roll < sum
        };
        weights.iter().position(is_hit).unwrap_or(0)
    }
}
