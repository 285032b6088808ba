//! The histogram of the sizes asked for, by powers of two.

use serde_json::{Value, json};

use crate::analysis::Amount;
use crate::units::whole;

/// The first class ends at 2 to this power.
const FIRST_POWER: u32 = 3;

#[derive(Default)]
struct Class {
    allocated: Amount,
    temporary: f64,
    calls_by_site: Vec<f64>,
}

#[derive(Default)]
pub struct Sizes(Vec<Class>);

impl Sizes {
    #[inline(always)]
    pub fn add(&mut self, size: u64, site: usize, amount: Amount) {
        let class = self.class(size);
        class.allocated += amount;
        if site >= class.calls_by_site.len() {
            class.calls_by_site.resize(site + 1, 0.0);
        }
        class.calls_by_site[site] += amount.blocks;
    }

    pub fn add_temporary(&mut self, size: u64, amount: Amount) {
        self.class(size).temporary += amount.blocks;
    }

    #[inline(always)]
    fn class(&mut self, size: u64) -> &mut Class {
        let power = u64::BITS - size.saturating_sub(1).leading_zeros();
        let index = power.saturating_sub(FIRST_POWER) as usize;
        if index >= self.0.len() {
            self.0.resize_with(index + 1, Class::default);
        }
        &mut self.0[index]
    }

    pub fn to_json(&self, name: &mut impl FnMut(usize) -> u32) -> Value {
        let classes = self.0.iter().zip(FIRST_POWER..).map(|(class, power)| {
            let sites = class.calls_by_site.iter().copied().enumerate();
            let busiest = sites.max_by(|left, right| left.1.total_cmp(&right.1));
            let (site, site_calls) = busiest.unwrap_or_default();
            json!({
                "power": power,
                "calls": whole(class.allocated.blocks),
                "bytes": whole(class.allocated.bytes),
                "temporary": whole(class.temporary),
                "symbol": name(site),
                "symbolCalls": whole(site_calls),
            })
        });
        classes.collect()
    }
}
