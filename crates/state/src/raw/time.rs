//! The watermark, and the firing of timers.

use ebbdb::{Result, Timestamp};

use super::{Backend, State, Timer};
use crate::{Kind, Millis};

impl Backend {
    /// The event time that the job has reached: [`Millis::MIN`] at first.
    #[inline]
    pub fn watermark(&self) -> Millis {
        self.metadata.watermark
    }

    /// The system's time. A processing-time timer is due once this is later than its own.
    pub fn processing_time(&self) -> Millis {
        self.clock.wall().as_millis().try_into().unwrap_or(Millis::MAX)
    }

    /// Moves the watermark on, which makes the event-time timers up to it due. An earlier one changes nothing.
    ///
    /// TTLs in event time follow it, but wait for each due timer to be taken. So a timer sees the state that was alive
    /// at its own time, however far the watermark jumps.
    #[inline]
    pub fn advance_watermark(&mut self, to: Millis) -> Result<()> {
        self.metadata.watermark = self.watermark().max(to);
        self.states.lacks_time &= to < 0;
        self.advance_expiry()
    }

    /// Removes and returns the earliest of `timers`, if its time has come. Ties go by key group, and then by bytes.
    pub fn next_due_timer(&mut self, timers: State) -> Result<Option<Timer<'_>>> {
        self.advance_expiry()?;
        let is_event_time = self.states.queue(timers)?.0 == Kind::EventTimers;
        // A watermark says that its millisecond is over. Records may still arrive in the clock's present one.
        let over = if is_event_time { self.watermark() } else { self.processing_time() - 1 };
        let Some(row) = self.states.queue(timers)?.1.pop_until(over)? else { return Ok(None) };
        self.fired = row;
        Timer::parse(&self.fired).map(Some)
    }

    /// The time of the earliest of `timers`, due or not.
    pub fn earliest_timer(&mut self, timers: State) -> Result<Option<Millis>> {
        self.states.queue(timers)?.1.earliest_until(Millis::MAX)
    }

    /// Brings the database's event time to the watermark, or to the earliest timer that is due.
    #[inline]
    fn advance_expiry(&mut self) -> Result<()> {
        let engine_time = |time: Millis| Timestamp::from_millis(time.max(0) as u64);
        let mut time = self.watermark();
        if !self.metadata.has_event_time || engine_time(time) <= self.db.now() {
            return Ok(());
        }
        for (_, queue) in self.states.queues().filter(|(kind, _)| *kind == Kind::EventTimers) {
            time = queue.earliest_until(time)?.unwrap_or(time);
        }
        if engine_time(time) > self.db.now() { self.db.advance_time(engine_time(time)) } else { Ok(()) }
    }
}
