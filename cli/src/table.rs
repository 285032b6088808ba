//! Gives each distinct value a small number.

use std::hash::Hash;
use std::ops::Index;

use rustc_hash::FxHashMap;

/// Values in the order in which they were first seen. Number 0 is the default value.
pub struct Table<T> {
    values: Vec<T>,
    numbers: FxHashMap<T, u32>,
}

impl<T: Clone + Default + Eq + Hash> Default for Table<T> {
    fn default() -> Self {
        let mut table = Self {
            values: Vec::new(),
            numbers: FxHashMap::default(),
        };
        table.number(T::default());
        table
    }
}

impl<T: Clone + Eq + Hash> Table<T> {
    pub fn number(&mut self, value: T) -> u32 {
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.values.push(value.clone());
            (self.values.len() - 1) as u32
        })
    }

    pub fn values(&self) -> &[T] {
        &self.values
    }
}

impl<T> Index<u32> for Table<T> {
    type Output = T;

    fn index(&self, number: u32) -> &T {
        &self.values[number as usize]
    }
}
