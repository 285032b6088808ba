//! A look-up in the table of device memory, which takes no lock, while the table changes and grows.

#[allow(dead_code, unsafe_code)]
#[path = "../../allocator/src/devices/table.rs"]
mod table;

use std::ptr::NonNull;
use std::sync::Arc;

use loom::thread;

use self::table::{Record, Table};
use crate::model;

fn leak(size: usize) -> Option<NonNull<u8>> {
    Some(NonNull::from(vec![0_usize; size.div_ceil(8)].leak()).cast())
}

/// Each field of a record differs from those of the others.
fn insert(table: &Table, number: usize) {
    let record = Record::new(number as u32, number as i32, 10 * number, 5);
    assert!(table.insert(record.unwrap(), leak));
}

/// Looks for record 5, which is there throughout `change`.
fn race(before: &'static [usize], change: fn(&Table)) {
    model(move || {
        let table = Arc::new(Table::new());
        before.iter().for_each(|&number| insert(&table, number));
        let writer = thread::spawn({
            let table = Arc::clone(&table);
            move || change(&table)
        });
        let found = table.find(52).map(|it| (it.start, it.end, it.device));
        assert_eq!(found, Some((50, 55, 5)));
        writer.join().unwrap();
    });
}

#[test]
fn a_record_is_found_whole_while_both_arrays_are_rewritten() {
    race(&[5, 7], |table| {
        table.remove(|it| it.device == 7);
        insert(table, 3);
    });
}

#[test]
fn and_while_the_table_grows() {
    race(&[5], |table| insert(table, 3));
}
