//! Numbers that fit, or just miss, a schema's constraints.

use fastrand::Rng;
use serde_json::Value;

/// The largest integer that every JSON parser keeps exact.
const MAX_EXACT: f64 = 9_007_199_254_740_991.0;
const HUGE: f64 = 1e308;
const EDGES: &[f64] = &[
    0.0,
    1.0,
    -1.0,
    2.0,
    0.5,
    -0.5,
    0.1,
    1e-308,
    255.0,
    256.0,
    65_536.0,
    2_147_483_647.0,
    2_147_483_648.0,
    -2_147_483_649.0,
    4_294_967_296.0,
    MAX_EXACT,
    -MAX_EXACT,
    MAX_EXACT + 1.0,
    1e-7,
    1e21,
    10.0,
    100.0,
    127.0,
    128.0,
    1000.0,
    1024.0,
    32_768.0,
    65_535.0,
    1_000_000.0,
    -2_147_483_648.0,
    4_294_967_295.0,
];

/// The constraints on one number. Both bounds are inclusive, and infinite if absent.
pub(super) struct Number {
    pub min: f64,
    pub max: f64,
    pub is_integer: bool,
    pub multiple_of: Option<f64>,
    /// The value to aim for in an example.
    pub usual: f64,
}

/// `number` as JSON, without a fraction where it has none.
pub(super) fn json(number: f64) -> Value {
    if number.fract() == 0.0 && number.abs() <= i64::MAX as f64 { (number as i64).into() } else { number.into() }
}

impl Number {
    pub fn admits(&self, number: f64) -> bool {
        number.is_finite()
            && (self.min..=self.max).contains(&number)
            && (!self.is_integer || number.fract() == 0.0)
            && self.multiple_of.is_none_or(|step| (number / step - (number / step).round()).abs() < 1e-9)
    }

    fn step(&self) -> Option<f64> {
        self.multiple_of.or(self.is_integer.then_some(1.0))
    }

    /// The admitted number closest to `target`.
    fn nearest(&self, target: f64) -> Option<Value> {
        let target = target.max(self.min).min(self.max);
        let Some(step) = self.step() else { return self.admits(target).then(|| json(target)) };
        // Dividing by the inverse gives 0.3 where multiplying gives 0.30000000000000004.
        let multiple = |count: f64| if step < 1.0 { count / step.recip() } else { count * step };
        let counts = [0.0, 1.0, -1.0, 2.0, -2.0].map(|offset| (target / step).ceil() + offset);
        counts.into_iter().map(multiple).find(|&number| self.admits(number)).map(json)
    }

    pub fn plausible(&self) -> Option<Value> {
        let middle = self.min.midpoint(self.max);
        let inside = [self.usual, self.min.ceil(), self.max.floor(), (middle * 1e6).round() / 1e6, middle];
        let round = inside.into_iter().find(|&number| self.admits(number) && number.abs() < MAX_EXACT);
        round.filter(|_| self.step().is_none()).map(json).or_else(|| self.nearest(self.usual))
    }

    /// The largest and the smallest value, then those around zero.
    pub fn extremes(&self) -> Vec<Value> {
        let limit = if self.is_integer { i64::MAX as f64 } else { HUGE };
        let mut extremes: Vec<_> = [limit, -limit, 0.0, -1.0, 1.0].iter().filter_map(|&n| self.nearest(n)).collect();
        extremes.dedup();
        extremes
    }

    pub fn edges(&self) -> Vec<Value> {
        let near_bounds = [self.min + 1.0, self.max - 1.0];
        let inside = EDGES.iter().copied().chain(near_bounds).filter(|&number| self.admits(number));
        self.extremes().into_iter().chain(inside.map(json)).collect()
    }

    /// Numbers that break one constraint, each with the reason.
    pub fn misses(&self) -> Vec<(Value, &'static str)> {
        let step = self.step().unwrap_or(1.0);
        let below = ((self.min / step).ceil() - 1.0) * step;
        let above = ((self.max / step).floor() + 1.0) * step;
        let base = self.plausible().and_then(|value| value.as_f64()).filter(|_| self.multiple_of.is_some());
        let between = base.map(|base| base + if self.is_integer { 1.0 } else { step / 2.0 });
        let between = between.filter(|&number| number <= self.max).unwrap_or(f64::NAN);
        [(below, "below the minimum"), (above, "above the maximum"), (between, "not a multiple")]
            .into_iter()
            .filter(|(number, _)| number.is_finite())
            .map(|(number, why)| (json(number), why))
            .collect()
    }

    pub fn random(&self, rng: &mut Rng) -> Option<Value> {
        let target = match rng.u8(..8) {
            0 => return rng.choice(self.extremes()),
            1 | 2 => EDGES[rng.usize(..EDGES.len())],
            3..=5 if (self.max - self.min).is_finite() => self.min + rng.f64() * (self.max - self.min),
            3 => (rng.f64() - 0.5) * 10_f64.powi(rng.i32(0..16)),
            _ => rng.i32(-10..=100).into(),
        };
        self.nearest(target).or_else(|| self.plausible())
    }
}
