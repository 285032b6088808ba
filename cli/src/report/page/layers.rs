//! The live heap over time, split by call site.
//!
//! Each step holds one moment, that at which the heap was largest, so its layers add up.

use std::cmp::Reverse;

use serde_json::{Value, json};

use crate::units::whole;

/// As many as the page has colours that can be told apart.
const LAYERS: usize = 8;

#[derive(Clone, Default)]
struct Site {
    live: f64,
    /// `live` at the step's highest moment so far, unless `changed`.
    at_highest: f64,
    changed: bool,
    /// The steps at which `at_highest` took a new value.
    history: Vec<(usize, i64)>,
}

#[derive(Default)]
pub struct Layers {
    sites: Vec<Site>,
    /// The sites that are `changed`: a new high costs nothing for the others.
    changed: Vec<usize>,
    live: f64,
    highest: f64,
    pub totals: Vec<i64>,
}

impl Layers {
    pub fn new(sites: usize) -> Self {
        Self {
            sites: vec![Site::default(); sites],
            ..Self::default()
        }
    }

    #[inline(always)]
    pub fn add(&mut self, number: usize, bytes: f64) {
        let site = &mut self.sites[number];
        site.live += bytes;
        if !site.changed {
            site.changed = true;
            self.changed.push(number);
        }
        self.live += bytes;
        if self.live > self.highest {
            self.take_as_highest();
        }
    }

    fn take_as_highest(&mut self) {
        self.highest = self.live;
        for number in self.changed.drain(..) {
            let site = &mut self.sites[number];
            (site.at_highest, site.changed) = (site.live, false);
        }
    }

    pub fn end_step(&mut self) {
        for site in &mut self.sites {
            let bytes = site.at_highest as i64;
            if bytes != site.history.last().map_or(0, |&(_, last)| last) {
                site.history.push((self.totals.len(), bytes));
            }
        }
        self.totals.push(whole(self.highest));
        self.take_as_highest();
    }

    /// The sites that held most at any step, whether or not that was the heap's peak.
    pub fn to_json(&self, name: &mut impl FnMut(usize) -> u32) -> Value {
        let most = |site: &Site| site.history.iter().map(|&(_, bytes)| bytes).max();
        let mut sites: Vec<_> = (self.sites.iter().enumerate())
            .filter(|(_, site)| !site.history.is_empty())
            .collect();
        sites.sort_by_cached_key(|(_, site)| Reverse(most(site)));
        let layers = sites.into_iter().take(LAYERS).map(|(number, site)| {
            let mut values = Vec::new();
            let mut held = 0;
            for &(step, bytes) in &site.history {
                values.resize(step, held);
                held = bytes;
            }
            values.resize(self.totals.len(), held);
            json!({"symbol": name(number), "values": values})
        });
        layers.collect()
    }
}
