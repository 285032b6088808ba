//! A wrapper of `malloc` sees the same calls as on glibc, those of `new` and `delete` included.

use tapmalloc_harness::{Build, Run};

use crate::support::{case, file, library, on_both, program};

const LINKS: [[&str; 2]; 2] = [["-pie", "-Wl,-z,lazy"], ["-no-pie", "-Wl,-z,now"]];

fn wrapper() -> Build {
    program("wrapper.cpp").source(file("programs/every_operator.cpp"))
}

fn in_every_place(name: &str) {
    for flags in LINKS {
        on_both(Run::new(wrapper().flags(flags).compile()).arg(name));
    }
    let counter = library("counting_malloc.c");
    let program = wrapper().flag("-DIN_A_LIBRARY").flag(&counter).compile();
    on_both(Run::new(program).arg(name).preload(counter));
}

/// Starting that thread allocates, which must not be taken for an earlier constructor's `new`.
#[test]
fn the_background_thread_does_not_keep_new_from_the_wrapper() {
    let run = Run::new(wrapper().flags(LINKS[0]).compile()).arg("new_and_delete_call_the_wrapper");
    on_both(run.env("TAPMALLOC_BACKGROUND", "1"));
}

cases!(in_every_place => program_wraps_malloc, new_and_delete_call_the_wrapper);

cases!(|name| on_both(case("wrapper_of_free.cpp", name)) => delete_calls_a_wrapper_of_free);

cases!(|name| on_both(case("wrapper_in_c.c", name).arg(library("every_operator.cpp"))) =>
    a_plugins_new_calls_the_wrapper,
);
